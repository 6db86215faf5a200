#include <cstdio>

#include "acl/acl.h"
#include "aclnn/acl_meta.h"

extern "C" aclnnStatus aclnnSumListGetWorkspaceSize(const aclTensorList* x, aclTensor* y, uint64_t* size, aclOpExecutor** executor);
extern "C" aclnnStatus aclnnSumList(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream stream);

int main()
{
    float values[16] = {1, 4, 7};
    int64_t length = 3;
    void *memory, *workspace;
    aclrtMalloc(&memory, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(memory, sizeof values, values, sizeof values, ACL_MEMCPY_HOST_TO_DEVICE);
    auto at = [&](int first) { return aclCreateTensor(&length, 1, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, &length, 1, (float*)memory + first); };
    aclTensor* x[] = {at(0), at(0)};
    uint64_t size;
    aclOpExecutor* executor;
    aclnnSumListGetWorkspaceSize(aclCreateTensorList(x, 2), at(8), &size, &executor);
    aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST);
    aclnnSumList(workspace, size, executor, nullptr);
    aclrtSynchronizeDevice();
    aclrtMemcpy(values, sizeof values, memory, sizeof values, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("%g %g %g\n", values[8], values[9], values[10]);
}
