// Usage: FACTOR [ROWS OF THE OUTPUT]. It runs twice on one executor, the second time on another input.
#include <cstdio>
#include <cstdlib>

#include "acl/acl.h"
#include "aclnnop/aclnn_scale.h"

void* Upload(const void* values, size_t size)
{
    void* address;
    aclrtMalloc(&address, size, ACL_MEM_MALLOC_HUGE_FIRST);
    if (values) aclrtMemcpy(address, size, values, size, ACL_MEMCPY_HOST_TO_DEVICE);
    return address;
}

int main(int count, char** words)
{
    aclInit(nullptr);
    aclrtSetDevice(0);
    int32_t first[] = {1, 2, 3, 4, 5, 6}, second[] = {10, 20, 30, 40, 50, 60}, result[6];
    float factor = count > 1 ? atof(words[1]) : 2;
    int64_t shape[] = {2, 3}, transposed[] = {1, 2}, outShape[] = {count > 2 ? atoi(words[2]) : 2, 3};
    void* outAddress = Upload(nullptr, sizeof result);
    auto x = aclCreateTensor(shape, 2, ACL_INT32, transposed, 0, ACL_FORMAT_ND, shape, 2, Upload(first, sizeof first));
    auto out = aclCreateTensor(outShape, 2, ACL_INT32, nullptr, 0, ACL_FORMAT_ND, outShape, 2, outAddress);
    uint64_t size;
    aclOpExecutor* executor;
    if (int status = aclnnScaleGetWorkspaceSize(x, aclCreateScalar(&factor, ACL_FLOAT), out, &size, &executor)) {
        return printf("refused %d: %s\n", status, aclGetRecentErrMsg()), 7;
    }
    printf("%lu\n", size);
    aclSetAclOpExecutorRepeatable(executor);
    for (int run = 0; run < 2; ++run) {
        aclnnScale(Upload(nullptr, size), size, executor, nullptr);
        aclrtSynchronizeDevice();
        aclrtMemcpy(result, sizeof result, outAddress, sizeof result, ACL_MEMCPY_DEVICE_TO_HOST);
        for (int value : result) printf("%d ", value);
        puts("");
        aclSetInputTensorAddr(executor, 0, x, Upload(second, sizeof second));
    }
    return aclDestroyAclOpExecutor(executor);
}
