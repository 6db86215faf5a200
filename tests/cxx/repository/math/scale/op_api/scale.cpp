#include "opdev/make_op_executor.h"

namespace l0op {
OP_TYPE_REGISTER(Scale);
// CANN has a function of this name too, and the folder's must win.
const aclTensor* Muls(const aclTensor* x, float factor, aclOpExecutor* executor)
{
    L0_DFX(Muls, x, factor);
    auto y = executor->AllocTensor(x->GetDataType(), op::Format::FORMAT_ND, op::Format::FORMAT_ND);
    INFER_SHAPE(Scale, OP_INPUT(x), OP_OUTPUT(y), OP_ATTR(factor));
    return ADD_TO_LAUNCHER_LIST_AICORE(Scale, OP_INPUT(x), OP_OUTPUT(y), OP_ATTR(factor, 0)) == ACLNN_SUCCESS ? y : nullptr;
}
}  // namespace l0op
