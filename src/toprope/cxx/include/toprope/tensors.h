// LocalTensor and GlobalTensor. Each starts with the engine's Tensor record.
#pragma once
#include "toprope/vocabulary.h"

#define TOPROPE_WORDS(tensor) (tensor).address, (tensor).end, (tensor).lease, (tensor).dtype
#define TOPROPE_ISSUE(...) ::toprope::issue(TOPROPE_CALLER, {::toprope::Op::__VA_ARGS__})
#define TOPROPE_BITS(scalar) ::toprope::bits(TOPROPE_CALLER, &(scalar), sizeof(scalar))

namespace AscendC {

struct ShapeInfo {
    ShapeInfo() = default;
    ShapeInfo(uint8_t rank, const uint32_t dims[], DataFormat format = DataFormat::ND)
        : ShapeInfo(rank, dims, rank, dims, format)
    {
    }
    ShapeInfo(uint8_t rank, const uint32_t dims[], uint8_t originalRank, const uint32_t originalDims[],
              DataFormat format)
        : shapeDim(rank), originalShapeDim(originalRank), dataFormat(format)
    {
        for (int axis = 0; axis < rank && axis < K_MAX_DIM; ++axis) shape[axis] = dims[axis];
        for (int axis = 0; axis < originalRank && axis < K_MAX_DIM; ++axis) originalShape[axis] = originalDims[axis];
    }
    uint8_t shapeDim = 0, originalShapeDim = 0;
    uint32_t shape[K_MAX_DIM], originalShape[K_MAX_DIM];
    DataFormat dataFormat = DataFormat::ND;
};

inline int GetShapeSize(const ShapeInfo& info)
{
    int size = 1;
    for (int axis = 0; axis < info.shapeDim; ++axis) size *= info.shape[axis];
    return size;
}

template <typename T, TPosition = TPosition::GM> struct TensorTrait {
    using LiteType = T;
};
template <typename T> struct Primitive {
    using type = T;
};
template <typename T, TPosition position> struct Primitive<TensorTrait<T, position>> {
    using type = T;
};
template <typename T> using PrimT = typename Primitive<T>::type;

}  // namespace AscendC

namespace toprope {

template <typename T> constexpr int64_t element_bits = std::is_same_v<T, int4b_t> ? 4 : 8 * sizeof(T);
template <typename T, AscendC::TPosition position>
inline constexpr int dtype_code<AscendC::TensorTrait<T, position>> = dtype_code<T>;
// A type that no instruction knows can still be copied, as an unsigned integer of its size.
template <typename T> constexpr int code_of()
{
    constexpr size_t size = sizeof(T);
    static_assert(size == 1 || size == 2 || size == 4 || size == 8, "an element of a tensor has 1, 2, 4 or 8 bytes");
    if (dtype_code<T> >= 0) return dtype_code<T>;
    return size == 8 ? dtype_code<uint64_t>
        : size == 4  ? dtype_code<uint32_t>
        : size == 2  ? dtype_code<uint16_t>
                     : dtype_code<uint8_t>;
}
template <typename T> constexpr int element_code = code_of<T>();

struct Tensor {
    TOPROPE_UNCHECKED explicit Tensor(int64_t dtype) : dtype(dtype) { }
    TOPROPE_UNCHECKED void take(const int64_t* words) { address = words[0], end = limit = words[1], lease = words[2]; }
    TOPROPE_UNCHECKED void view(const Tensor& whole, int64_t offset)
    {
        int64_t own = dtype;
        *this = whole;
        dtype = own, address += offset, limit += whole.limit == whole.address ? offset : 0;
    }
    void SetShapeInfo(const AscendC::ShapeInfo& info) { shapeInfo = info; }
    AscendC::ShapeInfo GetShapeInfo() const { return shapeInfo; }

    int64_t address = 0, end = 0, lease = 0, dtype;
    int64_t limit = 0;  // where GetSize says that it ends
    AscendC::ShapeInfo shapeInfo;
    AscendC::TPosition position = AscendC::TPosition::GM;
};

// Operators on whole tensors, as in `dst = src0 + src1`.
template <typename T> struct Expression {
    int instruction, mode;
    const Tensor &src0, &src1;
};

}  // namespace toprope

namespace AscendC {

template <typename T> class LocalTensor : public toprope::Tensor {
    static constexpr int64_t BITS = toprope::element_bits<PrimT<T>>;

public:
    using PrimType = PrimT<T>;
    TOPROPE_INLINE LocalTensor() : Tensor(toprope::element_code<PrimType>) { }
    TOPROPE_API LocalTensor(TPosition place, uint32_t start, uint32_t count) : LocalTensor()
    {
        position = toprope::in_ub(place);
        take(TOPROPE_ISSUE(DECLARE, start, count ? count * BITS / 8 : ASC_UB_SIZE - start, dtype));
    }
    template <typename U> TOPROPE_API void operator=(const toprope::Expression<U>& value)
    {
        int64_t count = std::is_same_v<T, U> ? GetSize() : (value.src0.limit - value.src0.address) / sizeof(U);
        TOPROPE_ISSUE(VECTOR, value.instruction, 3, value.mode, toprope::Masking::COUNT, count, 0, TOPROPE_WORDS(*this),
                      TOPROPE_WORDS(value.src0), TOPROPE_WORDS(value.src1));
    }

    TOPROPE_API PrimType GetValue(uint32_t index) const
    {
        return *(const PrimType*)TOPROPE_ISSUE(GET, TOPROPE_WORDS(*this), index);
    }
    template <typename U> TOPROPE_API void SetValue(uint32_t index, U value) const
    {
        int64_t word = 0;
        *(PrimType*)&word = value;
        TOPROPE_ISSUE(SET, TOPROPE_WORDS(*this), index, word);
    }
    TOPROPE_INLINE PrimType& operator()(uint32_t index) const
    {
        return *(PrimType*)toprope::reference(this, index, sizeof(PrimType));
    }
    TOPROPE_UNCHECKED LocalTensor operator[](uint32_t offset) const
    {
        LocalTensor part = *this;
        part.address += int32_t(offset) * BITS / 8;
        return part;
    }
    template <typename U> TOPROPE_UNCHECKED LocalTensor<U> ReinterpretCast() const
    {
        LocalTensor<U> other;
        other.view(*this, 0);
        return other;
    }
    template <typename U> void SetAddrWithOffset(const LocalTensor<U>& source, uint32_t offset)
    {
        view(source[offset], 0);
    }
    TOPROPE_UNCHECKED uint64_t GetPhyAddr(uint32_t offset = 0) const
    {
        return uint64_t(toprope::block().ub + address + offset * BITS / 8);
    }
    TOPROPE_UNCHECKED uint32_t GetSize() const { return (limit - address) * 8 / BITS; }
    uint32_t GetLength() const { return limit - address; }
    void SetSize(uint32_t count) { limit = address + count * BITS / 8; }
    void SetBufferLen(uint32_t size) { limit = address + size; }
    int32_t GetPosition() const { return int32_t(position); }
    void SetUserTag(TTagType value) { toprope::call("checks.user_tags").call("__setitem__", address, value); }
    TTagType GetUserTag() const { return toprope::call("checks.user_tags").call("get", address, 0); }
};

template <typename T> class GlobalTensor : public toprope::Tensor {
    static constexpr int64_t BITS = toprope::element_bits<PrimT<T>>;

public:
    using PrimType = PrimT<T>;
    TOPROPE_INLINE GlobalTensor() : Tensor(toprope::element_code<PrimType>) { }
    TOPROPE_API void SetGlobalBuffer(const PrimType* buffer, uint64_t count = 0)
    {
        address = int64_t(buffer), limit = address + count * BITS / 8, end = count ? limit : 0;
        lease = *TOPROPE_ISSUE(LOCATE, address);
    }
    template <CacheRwMode = CacheRwMode::RW> void SetL2CacheHint(CacheMode mode)
    {
        if (lease < 0)
            lease = mode == CacheMode::CACHE_MODE_DISABLE ? lease & ~toprope::UNCACHED : lease | toprope::UNCACHED;
    }

    TOPROPE_API PrimType GetValue(uint64_t index) const
    {
        return *(const PrimType*)TOPROPE_ISSUE(GET, TOPROPE_WORDS(*this), index);
    }
    TOPROPE_API void SetValue(uint64_t index, PrimType value) const
    {
        int64_t word = 0;
        *(PrimType*)&word = value;
        TOPROPE_ISSUE(SET, TOPROPE_WORDS(*this), index, word);
    }
    TOPROPE_INLINE PrimType& operator()(uint64_t index) const
    {
        return *(PrimType*)toprope::reference(this, index, sizeof(PrimType));
    }
    TOPROPE_UNCHECKED GlobalTensor operator[](uint64_t offset) const
    {
        GlobalTensor part;
        part.view(*this, int64_t(offset) * BITS / 8);
        return part;
    }
    template <typename U> TOPROPE_UNCHECKED GlobalTensor<U> ReinterpretCast() const
    {
        GlobalTensor<U> other;
        other.view(*this, 0);
        return other;
    }
    TOPROPE_UNCHECKED PrimType* GetPhyAddr(uint64_t offset = 0) const
    {
        return (PrimType*)(address + offset * BITS / 8);
    }
    uint64_t GetSize() const { return (limit - address) * 8 / BITS; }
};

// A dynamic input is a table: the offset of its pointers, a description of each tensor, and then the pointers.
template <typename T> struct TensorDesc {
    void SetShapeAddr(uint64_t* address) { shape = address; }
    uint64_t GetDim() const { return rank; }
    uint64_t GetIndex() const { return index; }
    uint64_t GetShape(uint32_t axis) const { return shape[axis]; }
    T* GetDataPtr() const { return data; }
    TOPROPE_INLINE GlobalTensor<T> GetDataObj() const
    {
        GlobalTensor<T> tensor;
        uint64_t count = 1;
        for (uint32_t axis = 0; axis < rank; ++axis) count *= shape[axis];
        tensor.SetGlobalBuffer(data, count);
        return tensor;
    }
    uint32_t rank = 0, index = 0;
    uint64_t* shape = nullptr;
    T* data = nullptr;
};

class ListTensorDesc {
public:
    ListTensorDesc(const void* table = nullptr, uint32_t = 0, uint32_t = 0) { Init(table); }
    void Init(const void* table, uint32_t = 0, uint32_t = 0) { words = (const uint64_t*)table; }
    TOPROPE_INLINE uint32_t GetSize() const { return (words[0] / 8 - 1) / stride(); }
    template <typename T> TOPROPE_INLINE T* GetDataPtr(uint32_t index) const { return (T*)words[words[0] / 8 + index]; }
    template <typename T> TOPROPE_INLINE void GetDesc(TensorDesc<T>& desc, uint32_t index) const
    {
        const uint64_t* entry = words + 1 + index * stride();
        desc.rank = uint32_t(*entry), desc.index = index, desc.data = GetDataPtr<T>(index);
        for (uint32_t axis = 0; axis < desc.rank; ++axis) desc.shape[axis] = entry[1 + axis];
    }

private:
    TOPROPE_INLINE uint64_t stride() const { return 1 + (uint32_t(words[1]) ?: 1); }
    const uint64_t* words;
};

}  // namespace AscendC
