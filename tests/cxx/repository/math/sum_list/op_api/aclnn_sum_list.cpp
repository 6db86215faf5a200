// y = min(x[0] + x[1], 10). The generated call and an AICPU launch share out one workspace, with the sum between them.
#include "aclnnInner_sum_list.h"
#include "opdev/make_op_executor.h"

static aclOpExecutor* adding;
static aclTensor* sum;
static uint64_t addingSize;

extern "C" aclnnStatus aclnnSumListGetWorkspaceSize(const aclTensorList* x, aclTensor* y, uint64_t* size, aclOpExecutor** clamping)
{
    auto plan = CREATE_EXECUTOR();
    auto executor = plan.get();
    int64_t zero = 0, ones[] = {1, 1}, length = y->Numel();
    sum = aclCreateTensor(&length, 1, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, &length, 1, nullptr);
    auto offset = executor->AllocIntArray(&zero, 1), weights = executor->AllocIntArray(ones, 2);
    CHECK_RET_CODE(aclnnInnerSumListGetWorkspaceSize(x, nullptr, offset, weights, nullptr, sum, &addingSize, &adding), "sum");
    addingSize = (addingSize + 511) / 512 * 512;

    auto twice = executor->AllocTensor(y->GetViewShape(), y->GetDataType());
    ADD_TO_LAUNCHER_LIST_AICPU(Clamp, OP_ATTR_NAMES({"limit"}), OP_INPUT(sum), OP_OUTPUT(twice), OP_ATTR(20));
    ADD_TO_LAUNCHER_LIST_AICPU(Clamp, OP_ATTR_NAMES({"limit"}), OP_INPUT(twice), OP_OUTPUT(y), OP_ATTR(10.0));
    *size = addingSize + 512 + executor->GetWorkspaceSize();
    plan.ReleaseTo(clamping);
    return ACLNN_SUCCESS;
}

extern "C" aclnnStatus aclnnSumList(void* workspace, uint64_t size, aclOpExecutor* clamping, aclrtStream stream)
{
    char* rest = (char*)workspace + addingSize;
    aclSetOutputTensorAddr(adding, 0, sum, rest);
    CHECK_RET_CODE(aclnnInnerSumList(workspace, addingSize, adding, stream), "sum");
    clamping->UpdateTensorAddr(rest + 512, size - addingSize - 512);
    clamping->SetStream(stream);
    return clamping->Run();
}
