#include "aclnn_scale.h"

#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/common/op_error_check.h"
#include "aclnn_kernels/contiguous.h"
#include "level0/add.h"
#include "level0/reduce_sum_op.h"

namespace l0op {
const aclTensor* Muls(const aclTensor* x, float factor, aclOpExecutor* executor);
const aclTensor* DSARandomUniform(aclOpExecutor* executor);
}  // namespace l0op

aclnnStatus aclnnScaleGetWorkspaceSize(const aclTensor* x, const aclScalar* factor, aclTensor* out, uint64_t* size, aclOpExecutor** executor)
{
    L2_DFX_PHASE_1(aclnnScale, DFX_IN(x, factor), DFX_OUT(out));
    auto plan = CREATE_EXECUTOR();
    OP_CHECK_NULL(x, return ACLNN_ERR_PARAM_NULLPTR);
    OP_CHECK_SHAPE_NOT_EQUAL(out, x, return ACLNN_ERR_PARAM_INVALID);
    if (factor->ToFloat() == 0) l0op::DSARandomUniform(plan.get());

    auto wide = l0op::Cast(l0op::Contiguous(x, plan.get()), op::DataType::DT_FLOAT, plan.get());
    auto scaled = l0op::Muls(wide, factor->ToFloat(), plan.get());
    CHECK_RET(scaled != nullptr, ACLNN_ERR_INNER_NULLPTR);
    int64_t axis = 1;
    auto axes = plan->AllocIntArray(&axis, 1);
    (*axes)[0] = 0;
    auto sum = l0op::Add(scaled, l0op::ReduceSumOp(wide, axes, true, plan.get()), plan.get());
    l0op::ViewCopy(l0op::Cast(sum, out->GetDataType(), plan.get()), out, plan.get());
    *size = factor->ToFloat() < 0 ? plan->GetLinearWorkspaceSize() : plan->GetWorkspaceSize();
    plan.ReleaseTo(executor);
    return ACLNN_SUCCESS;
}

aclnnStatus aclnnScale(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream stream)
{
    return CommonOpExecutorRun(workspace, size, executor, stream);
}
