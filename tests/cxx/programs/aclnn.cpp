// Calls two operators that the test defines in Python, and the built-in Adam.
#include <cstdio>
#include <string>
#include <vector>

#include "acl/acl.h"
#include "aclnn_shift_all.h"
#include "aclnnop/aclnn_adam_apply_one_with_decay_assign.h"
#include "aclnnop/aclnn_blend.h"

constexpr int64_t COUNT = 8, BYTES = COUNT * sizeof(float);

void* filled(float value)
{
    void* memory;
    std::vector<float> values(COUNT, value);
    aclrtMalloc(&memory, BYTES, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(memory, BYTES, values.data(), BYTES, ACL_MEMCPY_HOST_TO_DEVICE);
    return memory;
}

aclTensor* tensor(float value, aclDataType type = ACL_FLOAT)
{
    int64_t shape[] = {2, COUNT / 2};
    return aclCreateTensor(shape, 2, type, nullptr, 0, ACL_FORMAT_ND, shape, 2, filled(value));
}

void show(const aclTensor* tensor)
{
    void* memory;
    float values[COUNT];
    aclrtSynchronizeStream(nullptr);
    aclGetRawTensorAddr(tensor, &memory);
    aclrtMemcpy(values, BYTES, memory, BYTES, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("%g ", values[COUNT - 1]);
}

int main(int, char* argv[])
{
    std::string name = argv[1];
    uint64_t size;
    aclOpExecutor* executor;
    aclTensor *x = tensor(2), *out = tensor(0);
    float factor = 10;
    int64_t terms[] = {100, 200};
    auto blend = [&](aclTensor* input, aclTensor* optional, aclTensor* output) {
        return aclnnBlendGetWorkspaceSize(input, optional, aclCreateScalar(&factor, ACL_FLOAT), 0.5, "plus",
                                          aclCreateIntArray(terms, 2), output, &size, &executor);
    };
    auto run = [&] { return aclnnBlend(nullptr, size, executor, nullptr); };

    if (name == "arguments") {
        for (aclTensor* optional : {tensor(1000), (aclTensor*)nullptr}) blend(x, optional, out), run(), show(out);
    } else if (name == "refresh") {
        blend(x, nullptr, out), aclSetAclOpExecutorRepeatable(executor), run(), show(out);
        aclSetInputTensorAddr(executor, 0, x, filled(3)), run(), show(out);
        AclSetTensorAddr(executor, 0, x, filled(4)), aclSetOutputTensorAddr(executor, 0, out, filled(0)), run(), show(out);
        printf("%d", aclDestroyAclOpExecutor(executor));
    } else if (name == "lists") {
        aclTensor *inputs[] = {x, tensor(5)}, *outputs[] = {out, tensor(0)};
        aclTensorList *from = aclCreateTensorList(inputs, 2), *to = aclCreateTensorList(outputs, 2);
        aclnnShiftAllGetWorkspaceSize(from, to, &size, &executor), aclSetAclOpExecutorRepeatable(executor);
        aclSetDynamicInputTensorAddr(executor, 0, 1, from, filled(7));
        aclSetDynamicOutputTensorAddr(executor, 0, 0, to, filled(0));
        aclSetDynamicTensorAddr(executor, 1, 1, to, filled(0));
        aclnnShiftAll(nullptr, size, executor, nullptr), show(outputs[0]), show(outputs[1]);
        aclGetTensorListSize(from, &size);
        printf("%lu %d", size, aclDestroyTensorList(from));
    } else if (name == "adam") {
        aclTensor *one = tensor(1), *v = tensor(0), *m = tensor(0);
        aclnnAdamApplyOneWithDecayAssignGetWorkspaceSize(x, tensor(12), x, tensor(9), one, one, one, one, one, one,
                                                         tensor(0), v, m, out, &size, &executor);
        aclnnAdamApplyOneWithDecayAssign(nullptr, size, executor, nullptr), show(v), show(m), show(out);
    } else if (name == "describe") {
        int64_t *shape, *strides;
        aclDataType type;
        aclGetViewShape(x, &shape, &size), aclGetViewStrides(x, &strides, &size), aclGetDataType(x, &type);
        printf("%lu %ld %ld %ld %d %g", size, shape[0], shape[1], strides[0], type, aclFloat16ToFloat(aclFloatToFloat16(2049)));
        delete[] shape, delete[] strides;
    } else if (name == "twice") {
        blend(x, nullptr, out), run(), printf("%d", run());
    } else if (name == "null") {
        printf("%d", blend(x, nullptr, nullptr));
    } else if (name == "dtype") {
        int status = blend(tensor(1, ACL_INT32), nullptr, out);
        printf("%d %d", status, std::string(aclGetRecentErrMsg()).find("int32") != std::string::npos);
    } else if (name == "destroyed") {
        aclDestroyTensor(x), printf("%d", blend(x, nullptr, out));
    }
}
