#include "cpu_kernel.h"

namespace aicpu {
struct Clamp : CpuKernel {
    uint32_t Compute(CpuKernelContext& context) override
    {
        auto x = (float*)context.Input(0)->GetData(), y = (float*)context.Output(0)->GetData();
        for (int64_t index = 0; index < context.Input(0)->NumElements(); ++index) y[index] = std::min(x[index], context.GetAttr("limit")->GetFloat());
        return KERNEL_STATUS_OK;
    }
};
REGISTER_CPU_KERNEL("Clamp", Clamp);
}  // namespace aicpu
