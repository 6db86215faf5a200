#pragma once
#include "aclnn/aclnn_base.h"

// out = x * factor + column sums of x, for a matrix of any strides and of any dtype that converts to float
extern "C" aclnnStatus aclnnScaleGetWorkspaceSize(const aclTensor* x, const aclScalar* factor, aclTensor* out, uint64_t* size, aclOpExecutor** executor);
extern "C" aclnnStatus aclnnScale(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream stream);
