// What an AICPU kernel is written against. A library needs nothing else to link.
// The classes are the argument block itself, which runtime/aicpu_library.py lays out field for field.
#pragma once
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <toprope/cpu_types.h>
#include <vector>

#define KERNEL_LOG_ERROR(format, ...) ((void)std::fprintf(stderr, "%s:%d: " format "\n", __FILE__, __LINE__, ##__VA_ARGS__))
#define KERNEL_LOG_WARN KERNEL_LOG_ERROR
#define KERNEL_LOG_INFO(...) ((void)0)
#define KERNEL_LOG_DEBUG(...) ((void)0)
#define KERNEL_LOG_EVENT(...) ((void)0)
#define KERNEL_CHECK_FALSE(condition, status, ...) if (!(condition)) { KERNEL_LOG_ERROR(__VA_ARGS__); return status; }
#define KERNEL_CHECK_NULLPTR(pointer, status, ...) KERNEL_CHECK_FALSE((pointer) != nullptr, status, __VA_ARGS__)
#define KERNEL_HANDLE_ERROR(call, ...) if (uint32_t failure_ = (call)) { KERNEL_LOG_ERROR(__VA_ARGS__); return failure_; }
#define TOPROPE_KERNEL_NAMED(number) TOPROPE_KERNEL_NUMBERED(number)
#define TOPROPE_KERNEL_NUMBERED(number) registered_##number
#define REGISTER_CPU_KERNEL(type, Class) \
    static const bool TOPROPE_KERNEL_NAMED(__COUNTER__) = \
        ::aicpu::Kernels().emplace(type, [] { return std::make_shared<Class>(); }).second

namespace aicpu {

enum KernelStatus : uint32_t { KERNEL_STATUS_OK, KERNEL_STATUS_PARAM_INVALID, KERNEL_STATUS_INNER_ERROR, KERNEL_STATUS_TIMEOUT };

class TensorShape {
public:
    int32_t GetDims() const { return rank_; }
    int64_t GetDimSize(int32_t axis) const { return axis >= 0 && axis < rank_ ? dims_[axis] : 0; }
    std::vector<int64_t> GetDimSizes() const { return {dims_, dims_ + rank_}; }
    void SetDimSizes(const std::vector<int64_t>& dims) { std::copy_n(dims.begin(), rank_ = std::min<int64_t>(dims.size(), 64), dims_); }
    Format GetFormat() const { return Format(format_); }
    int64_t NumElements() const
    {
        int64_t count = 1;
        for (int64_t length : GetDimSizes()) count *= length;
        return count;
    }

private:
    int64_t format_, rank_, dims_[64];
};

class Tensor {
public:
    void* GetData() const { return data_; }
    uint64_t GetDataSize() const { return size_; }
    DataType GetDataType() const { return DataType(dtype_); }
    int64_t NumElements() const { return shape_.NumElements(); }
    std::shared_ptr<TensorShape> GetTensorShape() const { return {&shape_, [](TensorShape*) {}}; }
    bool SetTensorShape(const TensorShape* shape) { return shape_ = *shape, true; }

private:
    friend class CpuKernelContext;
    void* data_;
    int64_t size_, dtype_;  // the dtype of an absent tensor is -1
    mutable TensorShape shape_;
};

class AttrValue {
public:
    bool GetBool() const { return GetInt(); }
    int64_t GetInt() const { return count_ ? integers_[0] : 0; }
    float GetFloat() const { return count_ ? floats_[0] : 0; }
    std::string GetString() const { return text_; }
    std::vector<bool> GetListBool() const { return {integers_, integers_ + count_}; }
    std::vector<int64_t> GetListInt() const { return {integers_, integers_ + count_}; }
    std::vector<float> GetListFloat() const { return {floats_, floats_ + count_}; }

private:
    friend class CpuKernelContext;
    const char *name_, *text_;
    int64_t count_;
    const int64_t* integers_;
    const float* floats_;
};

class CpuKernelContext {
public:
    std::string GetOpType() const { return type_; }
    uint32_t GetInputsSize() const { return input_count_; }
    uint32_t GetOutputsSize() const { return output_count_; }
    Tensor* Input(uint32_t index) const { return index < input_count_ ? Present(index) : nullptr; }
    Tensor* Output(uint32_t index) const { return index < output_count_ ? Present(input_count_ + index) : nullptr; }
    AttrValue* GetAttr(const std::string& name) const
    {
        auto found = std::find_if(attrs_, attrs_ + attr_count_, [&](AttrValue& attr) { return name == attr.name_; });
        return found == attrs_ + attr_count_ ? nullptr : found;
    }

private:
    Tensor* Present(int64_t index) const { return tensors_[index].dtype_ < 0 ? nullptr : tensors_ + index; }
    const char* type_;
    int64_t input_count_, output_count_, attr_count_;
    Tensor* tensors_;
    AttrValue* attrs_;
};

class CpuKernel {
public:
    virtual uint32_t Compute(CpuKernelContext& context) = 0;
    virtual ~CpuKernel() = default;
};

struct CpuKernelUtils {  // shards run one after another
    static uint32_t GetCPUNum(const CpuKernelContext&) { return 6; }
    static uint32_t ParallelFor(const CpuKernelContext&, int64_t total, int64_t shard, const std::function<void(int64_t, int64_t)>& work)
    {
        shard = std::max<int64_t>(shard, (total + 5) / 6);
        for (int64_t start = 0; start < total; start += shard) work(start, std::min(total, start + shard));
        return KERNEL_STATUS_OK;
    }
};

__attribute__((visibility("hidden"))) inline auto& Kernels()  // each library has its own
{
    static std::map<std::string, std::function<std::shared_ptr<CpuKernel>()>> kernels;
    return kernels;
}

}  // namespace aicpu

extern "C" __attribute__((weak, visibility("default"))) uint32_t RunCpuKernel(void* block)
{
    if (block == nullptr) return aicpu::KERNEL_STATUS_PARAM_INVALID;
    auto& context = *static_cast<aicpu::CpuKernelContext*>(block);
    auto kernel = aicpu::Kernels().find(context.GetOpType());
    KERNEL_CHECK_FALSE(kernel != aicpu::Kernels().end(), aicpu::KERNEL_STATUS_INNER_ERROR,
                       "the library has no REGISTER_CPU_KERNEL for %s", context.GetOpType().c_str());
    try {
        return kernel->second()->Compute(context);
    } catch (const std::exception& error) {
        KERNEL_LOG_ERROR("%s threw: %s", context.GetOpType().c_str(), error.what());
        return aicpu::KERNEL_STATUS_INNER_ERROR;
    }
}
