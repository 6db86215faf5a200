// Helpers that the manual does not list, but that shipped operators call. Each is a listed call on raw pointers.
#pragma once
#include "toprope/calls.h"

namespace toprope {

template <typename T> TOPROPE_INLINE AscendC::LocalTensor<T> local_at(T* pointer)
{
    uint32_t offset = (uint8_t*)pointer - block().ub;
    return {AscendC::TPosition::VECCALC, offset, uint32_t((ASC_UB_SIZE - offset) / sizeof(T))};
}

template <typename T> TOPROPE_INLINE AscendC::GlobalTensor<T> global_at(T* pointer)
{
    AscendC::GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(pointer);
    return tensor;
}

}  // namespace toprope

namespace AscendC {

struct AscendCUtils {
    template <typename T> static TOPROPE_INLINE void SetMask(int32_t count) { SetVectorMask<T>(count); }
    template <typename T> static TOPROPE_INLINE void SetMask(uint64_t high, uint64_t low)
    {
        SetVectorMask<T>(high, low);
    }
    static TOPROPE_INLINE void ResetMask() { AscendC::ResetMask(); }
    static TOPROPE_INLINE void SetOverflow(uint64_t allowed) { SetCtrlSpr<48, 48>(allowed); }
    static constexpr int32_t GetC0Count(int32_t size) { return ONE_BLK_SIZE / size; }
    static constexpr int32_t GetBitSize(int32_t size) { return 8 * size; }
};

template <typename T> TOPROPE_INLINE void DuplicateImpl(T* dst, toprope::Same<T> value, int32_t count)
{
    Duplicate(toprope::local_at(dst), value, count);
}
template <typename T> TOPROPE_INLINE void DataCopyGM2UBImpl(T* dst, T* src, const DataCopyParams& params)
{
    DataCopy(toprope::local_at(dst), toprope::global_at(src), params);
}
template <typename T> TOPROPE_INLINE void DataCopyUB2GMImpl(T* dst, T* src, const DataCopyParams& params)
{
    DataCopy(toprope::global_at(dst), toprope::local_at(src), params);
}
template <typename T, typename Params, typename Padding>
TOPROPE_INLINE void DataCopyPadGm2UBImpl(T* dst, T* src, const Params& params, const Padding& padding)
{
    DataCopyPad(toprope::local_at(dst), toprope::global_at(src), params, padding);
}
template <typename T, typename Params> TOPROPE_INLINE void DataCopyPadUB2GMImpl(T* dst, T* src, const Params& params)
{
    DataCopyPad(toprope::global_at(dst), toprope::local_at(src), params);
}

}  // namespace AscendC
