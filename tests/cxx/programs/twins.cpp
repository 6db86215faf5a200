// The kernels of test_twins.py, which holds the same in Python.
#include "kernel_operator.h"

using namespace AscendC;

constexpr uint32_t TILE = 256;

template <typename T> struct Stage {
    TPipe pipe;
    TQue<QuePosition::VECIN, 1> inbound;
    TQue<QuePosition::VECOUT, 1> outbound;
    TBuf<TPosition::VECCALC> scratch;
    GlobalTensor<T> x, y;

    __aicore__ Stage(GM_ADDR from, GM_ADDR to)
    {
        x.SetGlobalBuffer((__gm__ T*)from);
        y.SetGlobalBuffer((__gm__ T*)to);
        pipe.InitBuffer(inbound, 2, TILE * sizeof(T));
        pipe.InitBuffer(outbound, 2, TILE * sizeof(T));
        pipe.InitBuffer(scratch, 3 * TILE * sizeof(float));
    }
};

struct Tiling {
    int32_t size, fault;
};

template <typename T> __global__ __aicore__ void formula(GM_ADDR x, GM_ADDR y, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(Tiling);
    GET_TILING_DATA(data, tiling);
    Stage<T> stage(x, y);
    LocalTensor<float> a = stage.scratch.template Get<float>(), b = a[TILE];
    LocalTensor<uint8_t> bits = a[2 * TILE].ReinterpretCast<uint8_t>();
    for (int32_t start = GetBlockIdx() * TILE; start < data.size; start += GetBlockNum() * TILE) {
        uint32_t count = min(TILE, data.size - start);
        DataCopyExtParams exact{1, uint32_t(count * sizeof(T)), 0, 0, 0};
        LocalTensor<T> in = stage.inbound.template AllocTensor<T>(), out = stage.outbound.template AllocTensor<T>();
        DataCopyPad(in, stage.x[start], exact, {true, 0, 0, 0});
        stage.inbound.EnQue(in);
        in = stage.inbound.template DeQue<T>();
        Duplicate(a, 1.0f, TILE);
        Cast(a, in, RoundMode::CAST_NONE, count);
        Exp(b, a, TILE);
        CompareScalar(bits, b, 1.5f, CMPMODE::GT, TILE);
        Select(b, bits, b, -2.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, TILE);
        Axpy(b, a, 0.3f, 50, 4, {1, 1, 8, 8});
        uint64_t odd[] = {0xAAAAAAAAAAAAAAAA, 0};
        Mul(b, b, a, odd, 2, {1, 1, 1, 16, 16, 8});
        WholeReduceMax(a, b, 64, 4, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);
        BlockReduceSum(a[8], b, 4, 64, 1, 1, 8);
        Adds(b, b, a.GetValue(1) + a(9), TILE);
        SetMaskCount();
        SetVectorMask<float, MaskMode::COUNTER>(70);
        Abs<float, false>(b, b, MASK_PLACEHOLDER, 1, {});
        SetMaskNorm();
        ResetMask();
        Cast(out, b, RoundMode::CAST_RINT, count);
        stage.inbound.FreeTensor(in);
        stage.outbound.EnQue(out);
        out = stage.outbound.template DeQue<T>();
        DataCopyPad(stage.y[start], out, exact);
        stage.outbound.FreeTensor(out);
    }
}

__global__ __aicore__ void faulty(GM_ADDR x, GM_ADDR y, GM_ADDR tiling)
{
    GET_TILING_DATA_WITH_STRUCT(Tiling, data, tiling);
    Stage<float> stage(x, y);
    int32_t fault = data.fault, start = fault == 1 ? 0 : GetBlockIdx() * TILE;
    LocalTensor<float> in = stage.inbound.AllocTensor<float>(), out = stage.outbound.AllocTensor<float>();
    DataCopy(in, stage.x[start], fault == 2 ? TILE - 1 : TILE);  // @load
    stage.inbound.EnQue(in);
    if (fault == 3) Abs(out, in, TILE);  // @early
    in = stage.inbound.DeQue<float>();
    if (fault == 4) stage.inbound.DeQue<float>();  // @empty
    Abs(out, in[fault == 5], fault == 6 ? TILE + 8 : fault == 7 ? 8 : TILE - 8 * (fault == 5));  // @compute
    stage.inbound.FreeTensor(in);  // @free
    if (fault == 8) Abs(out, in, TILE);  // @late
    if (fault == 9) WaitFlag<HardEvent::V_S>(EVENT_ID2);  // @wait
    if (fault == 10) SetFlag<HardEvent::V_S>(EVENT_ID2);  // @set
    if (fault == 11) stage.pipe.InitBuffer(stage.scratch, 200 * 1024);  // @reserve
    stage.outbound.EnQue(out);
    out = stage.outbound.DeQue<float>();
    DataCopy(stage.y[start + 8 * (fault == 12)], out, TILE);  // @store
    stage.outbound.FreeTensor(out);
}

__global__ __aicore__ void last_lengths(GM_ADDR list, GM_ADDR y)
{
    ListTensorDesc tensors(list);
    for (uint32_t index = 0; index < tensors.GetSize(); ++index) {
        uint64_t shape[8];
        TensorDesc<float> desc;
        desc.SetShapeAddr(shape);
        tensors.GetDesc(desc, index);
        ((__gm__ float*)y)[index] = desc.GetShape(desc.GetDim() - 1) + desc.GetDataObj().GetValue(1);
    }
}
