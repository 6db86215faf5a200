// Copies of any length. Kernels reach this as ../inc/copies.h.
#pragma once
#include "kernel_operator.h"

template <typename T> __aicore__ void CopyIn(const AscendC::LocalTensor<T>& to, GM_ADDR from, uint32_t first, uint32_t count)
{
    AscendC::GlobalTensor<T> memory;
    memory.SetGlobalBuffer((__gm__ T*)from + first, count);
    AscendC::DataCopyPad(to, memory, AscendC::DataCopyExtParams{1, uint32_t(count * sizeof(T)), 0, 0, 0}, {});
    AscendC::PipeBarrier<PIPE_ALL>();
}

template <typename T> __aicore__ void CopyOut(GM_ADDR to, const AscendC::LocalTensor<T>& from, uint32_t first, uint32_t count)
{
    AscendC::GlobalTensor<T> memory;
    memory.SetGlobalBuffer((__gm__ T*)to + first, count);
    AscendC::PipeBarrier<PIPE_ALL>();
    AscendC::DataCopyPad(memory, from, AscendC::DataCopyExtParams{1, uint32_t(count * sizeof(T)), 0, 0, 0});
}
