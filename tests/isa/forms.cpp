// The calls whose C++ forms are written by hand. test_cxx_forms.py holds the same calls in Python.
#include "kernel_operator.h"

using namespace AscendC;

extern "C" __global__ __aicore__ void forms(GM_ADDR memory)
{
    GlobalTensor<float> outside;
    outside.SetGlobalBuffer((__gm__ float*)memory);
    LocalTensor<float> x(TPosition::VECIN, 0, 8192), work = x[7168];
    auto halves = x.ReinterpretCast<half>();
    auto shorts = x.ReinterpretCast<int16_t>();
    auto words = x.ReinterpretCast<int32_t>();
    DataCopy(x, outside, 8192);
    PipeBarrier<PIPE_ALL>();

    ReduceSum(x[1024], x, work, 1000);
    x.SetValue(1025, GetAccVal<float>());
    ReduceMax(x[1026], x, work, 1000, true);
    ReduceMin(x[1028], x, work, 1000);
    ReduceSum(x[1029], x, work, 50, 9, 8);
    ReduceMin(x[1030], x, work, 50, 9, 8, true);
    ShiftRight(words[1088], words, 20, 64, 1, {1, 1, 8, 8}, true);

    Duplicate(words[1152], 0, 4);
    SetCmpMask(x[1152]);
    Compare(x, x[64], CMPMODE::LT, 64, {});
    GetCmpMask(x[1152]);
    work.ReinterpretCast<uint32_t>().SetValue(0, (uint64_t)x[1152].GetPhyAddr());
    SetCmpMask(work);
    Select<float, SELMODE::VSEL_TENSOR_TENSOR_MODE>(x[1216], x, x[64], 1, {});

    auto table = work.ReinterpretCast<uint64_t>();
    for (int row = 0; row < 16; ++row) {
        table.SetValue(row, (uint64_t)x[1280 + 8 * row].GetPhyAddr());
        table.SetValue(16 + row, (uint64_t)x[16 * row].GetPhyAddr());
    }
    TransDataTo5HD<float>(table, table[16], {});

    SetDeqScale(half(0x1p-20f));
    AddDeqRelu(halves[4096], words, words[64], 64);
    SetDeqScale(0.01f, -3, true);
    CastDequant<int8_t, int16_t, false, true>(x[2304].ReinterpretCast<int8_t>(), shorts, 100);
    SetCtrlSpr<48, 48>(0);
    Add(shorts[5120], shorts, shorts[128], 128);
    SetSaturationFlag<SaturationMode::FLOAT>(false);

    DataCopy(x[3072], outside, Nd2NzParams(1, 5, 20, 0, 30, 5, 1, 1));
    PipeBarrier<PIPE_ALL>();
    DataCopy(outside, x, 4096);
}
