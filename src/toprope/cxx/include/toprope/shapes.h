// The value types of host code. api/ge.py includes this after its enumerations, and mirrors gert::Shape and Tensor.
#pragma once

namespace ge {
using graphStatus = uint32_t;
using Status = uint32_t;
using char_t = char;
using float32_t = float;
constexpr graphStatus SUCCESS = 0, FAILED = -1, GRAPH_SUCCESS = 0, GRAPH_FAILED = -1, GRAPH_NOT_CHANGED = 1343242304;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649, GRAPH_PARAM_OUT_OF_RANGE = 50331652, GRAPH_NULL_PTR = 50331653;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
constexpr int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }
constexpr int32_t GetSubFormat(int32_t format) { return format >> 8 & 0xFFFF; }

struct AscendString : std::string {
    AscendString(const char* text = nullptr) : std::string(text ? text : "") {}
    const char* GetString() const { return c_str(); }
    size_t GetLength() const { return size(); }
};

struct Shape : std::vector<int64_t> {
    Shape() = default;
    explicit Shape(const std::vector<int64_t>& dims) : std::vector<int64_t>(dims) {}
    size_t GetDimNum() const { return size(); }
    int64_t GetDim(size_t index) const { return index < size() ? at(index) : 0; }
    std::vector<int64_t> GetDims() const { return *this; }
    int64_t GetShapeSize() const { int64_t count = !empty(); for (int64_t dim : *this) count *= dim; return count; }
};

// Only graph mode calls the functions that take an Operator, so these have no bodies.
struct TensorDesc {
    Shape GetShape() const, GetOriginShape() const;
    DataType GetDataType() const;
    Format GetFormat() const, GetOriginFormat() const;
};
struct Operator {
    TensorDesc GetInputDesc(const std::string& name) const, GetInputDescByName(const char* name) const, GetInputDesc(uint32_t index) const;
    TensorDesc GetOutputDesc(const std::string& name) const, GetOutputDescByName(const char* name) const, GetOutputDesc(uint32_t index) const;
    template <typename T> graphStatus GetAttr(const std::string& name, T& value) const;
};
}  // namespace ge

namespace gert {
class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = INT64_MIN;
    using value_type = int64_t;
    Shape() {}
    Shape(const std::initializer_list<int64_t>& lengths) { for (int64_t length : lengths) AppendDim(length); }
    const int64_t* begin() const { return dims; }
    const int64_t* end() const { return dims + rank; }
    size_t GetDimNum() const { return rank; }
    void SetDimNum(size_t count) { rank = count; }
    bool IsScalar() const { return rank == 0; }
    void SetScalar() { rank = 0; }
    int64_t GetDim(size_t index) const { return index < kMaxDimNum ? dims[index] : kInvalidDimValue; }
    void SetDim(size_t index, int64_t length) { if (index < kMaxDimNum) dims[index] = length, rank = rank > index ? rank : index + 1; }
    Shape& AppendDim(int64_t length) { return SetDim(rank, length), *this; }
    const int64_t& operator[](size_t index) const { return dims[index]; }
    int64_t& operator[](size_t index) { return dims[index]; }
    int64_t GetShapeSize() const { int64_t count = 1; for (int64_t length : *this) count *= length; return count; }
    bool operator==(const Shape& other) const { return rank == other.rank && !__builtin_memcmp(dims, other.dims, 8 * rank); }
    bool operator!=(const Shape& other) const { return !(*this == other); }

private:
    size_t rank = 0;
    int64_t dims[kMaxDimNum] = {};
};

struct Stride : Shape {
    int64_t GetStride(size_t index) const { return GetDim(index); }
};

struct StorageShape {
    StorageShape() {}
    StorageShape(const std::initializer_list<int64_t>& origin, const std::initializer_list<int64_t>& storage) : origin(origin), storage(storage) {}
    const Shape& GetShape() const { return origin; }
    const Shape& GetOriginShape() const { return origin; }
    const Shape& GetStorageShape() const { return storage; }
    Shape& MutableOriginShape() { return origin; }
    Shape& MutableStorageShape() { return storage; }
    bool operator==(const StorageShape& other) const { return origin == other.origin && storage == other.storage; }
    bool operator!=(const StorageShape& other) const { return !(*this == other); }
    Shape origin, storage;
};

struct StorageFormat {
    ge::Format GetOriginFormat() const { return origin; }
    ge::Format GetStorageFormat() const { return storage; }
    ge::Format origin, storage;
};

struct Tensor {
    const StorageShape& GetShape() const { return shape; }
    const Shape& GetOriginShape() const { return shape.origin; }
    const Shape& GetStorageShape() const { return shape.storage; }
    int64_t GetShapeSize() const { return shape.storage.GetShapeSize(); }
    const StorageFormat& GetFormat() const { return format; }
    ge::Format GetOriginFormat() const { return format.origin; }
    ge::Format GetStorageFormat() const { return format.storage; }
    ge::DataType GetDataType() const { return dtype; }
    template <typename T> T* GetData() const { return static_cast<T*>(address); }
    void* GetAddr() const { return address; }
    size_t GetSize() const { return size; }
    StorageShape shape;
    Stride strides;
    StorageFormat format;
    ge::DataType dtype;
    void* address;
    int64_t size, offset;
};
using CompileTimeTensorDesc = Tensor;

struct ContinuousVector {
    size_t GetSize() const { return size; }
    size_t GetCapacity() const { return size; }
    const void* GetData() const { return data; }
    size_t size;
    const void* data;
};
template <typename T> struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return static_cast<const T*>(data); }
};
struct ContinuousVectorVector : ContinuousVector {
    const ContinuousVector* Get(size_t index) const { return static_cast<const ContinuousVector*>(data) + index; }
};

struct AnchorInstanceInfo {
    size_t GetInstanceStart() const { return start; }
    size_t GetInstanceNum() const { return count; }
    size_t start, count;
};

struct TilingData {
    size_t GetCapacity() const { return capacity; }
    size_t GetDataSize() const { return size; }
    void SetDataSize(size_t bytes) { size = bytes; }
    void* GetData() const { return data; }
    template <typename T> ge::graphStatus Append(const T* values, size_t count)
    {
        if (size + sizeof(T) * count > capacity) return ge::GRAPH_FAILED;
        __builtin_memcpy(data + size, values, sizeof(T) * count);
        return size += sizeof(T) * count, ge::GRAPH_SUCCESS;
    }
    template <typename T> ge::graphStatus Append(const T& value) { return Append(&value, 1); }
    size_t capacity, size;
    char* data;
};

template <typename T> struct Range {
    T* GetMin() const { return low; }
    T* GetMax() const { return high; }
    void SetMin(T* value) { low = value; }
    void SetMax(T* value) { high = value; }
    T *low, *high;
};
}  // namespace gert
