#include "../../../op_kernel/scale.cpp"
#include "gtest/gtest.h"
#include "tikicpulib.h"

static float RunKernel(uint32_t count)
{
    auto x = (float*)AscendC::GmAlloc(100 * sizeof(float)), y = (float*)AscendC::GmAlloc(100 * sizeof(float));
    auto tiling = (ScaleTiling*)AscendC::GmAlloc(sizeof(ScaleTiling));
    for (int index = 0; index < 100; ++index) x[index] = index;
    *tiling = {count, 64, FACTOR};
    AscendC::SetKernelMode(KernelMode::AIV_MODE);
    ICPU_RUN_KF((scale<float, 64, true>), 2, (uint8_t*)x, (uint8_t*)y, nullptr, (uint8_t*)tiling);
    float last = y[99];
    for (void* address : {(void*)x, (void*)y, (void*)tiling}) AscendC::GmFree(address);
    return last;
}

TEST(Scale, Right) { EXPECT_EQ(RunKernel(100), 298); }
TEST(Scale, Short) { EXPECT_EQ(RunKernel(99), 298); }
TEST(Scale, Overrun) { EXPECT_EQ(RunKernel(101), 298); }
