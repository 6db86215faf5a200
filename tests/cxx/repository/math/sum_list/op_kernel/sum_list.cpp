#include "kernel_operator.h"

constexpr __gm__ int32_t SIGNS[] = {1, -1};

extern "C" __global__ __aicore__ void sum_list(GM_ADDR x, GM_ADDR unused, GM_ADDR offset, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    static_assert(ORIG_DTYPE_X != DT_FLOAT || sizeof(DTYPE_UNUSED) == 1);
    GET_TILING_DATA(plan, tiling);
    AscendC::ListTensorDesc list(x);
    AscendC::GlobalTensor<DTYPE_Y> result;
    result.SetGlobalBuffer((__gm__ DTYPE_Y*)y);
    AscendC::GlobalTensor<int32_t> signs;
    signs.SetGlobalBuffer((__gm__ int32_t*)SIGNS);
    for (int index = 0; index < plan.length; ++index) {
        DTYPE_X total = plan.offset * signs.GetValue(0);
        for (int member = 0; member < plan.weights.count; ++member) {
            DTYPE_X term = plan.weights.values[member] * list.GetDataPtr<DTYPE_X>(member)[index];
            if (TILING_KEY_IS(10)) total += term;
            if (TILING_KEY_IS(20)) total = max(total, term);
        }
        result.SetValue(index, total);
    }
    AscendC::DataCacheCleanAndInvalid<DTYPE_Y, AscendC::CacheLine::ENTIRE_DATA_CACHE>(result);
}
