#include "../inc/copies.h"
#include "scale_tiling.h"

template <typename T, int TILE, bool PLUS_ONE>
__global__ __aicore__ void scale(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(ScaleTiling);
    GET_TILING_DATA(plan, tiling);
    AscendC::LocalTensor<T> tile(AscendC::TPosition::VECCALC, 0, TILE);
    uint32_t first = AscendC::GetBlockIdx() * plan.perCore, count = min(plan.perCore, plan.count - first);
    CopyIn(tile, x, first, count);
    AscendC::Muls(tile, tile, T(plan.factor), count);
    if (PLUS_ONE) AscendC::Adds(tile, tile, T(1), count);
    CopyOut(y, tile, first, count);
}
