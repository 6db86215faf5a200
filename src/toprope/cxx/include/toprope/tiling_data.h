// Tiling data that host macros declare. Each field tells Python of itself, so that kernels get a struct of this layout.
#pragma once
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace toprope {
bool note_field(const char* owner, const char* name, const char* type, size_t count);
bool note_tiling(const char* op, const char* type);
template <typename T> constexpr const char* number_name()
{
    constexpr const char* integers[][4] = {{"uint8_t", "uint16_t", "uint32_t", "uint64_t"}, {"int8_t", "int16_t", "int32_t", "int64_t"}};
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "float" : "double";
    return std::is_same_v<T, bool> ? "bool" : integers[std::is_signed_v<T>][__builtin_ctz(sizeof(T)) & 3];
}

// After SetDataPtr, setters write through to that buffer.
inline thread_local struct { char *object, *buffer; size_t size; } tiling_mirror;
inline void set_field(void* field, const void* value, size_t size)
{
    memmove(field, value, size);
    size_t offset = static_cast<char*>(field) - tiling_mirror.object;
    if (offset < tiling_mirror.size) memmove(tiling_mirror.buffer + offset, value, size);
}
}  // namespace toprope

#define TOPROPE_JOINED(a, b) a##b
#define TOPROPE_JOIN(a, b) TOPROPE_JOINED(a, b)
#define TOPROPE_UNIQUE TOPROPE_JOIN(toprope_static_, __COUNTER__)
#define TOPROPE_FIELD(name, type, count) static inline const bool name##_noted = ::toprope::note_field(tiling_name, #name, type, count);

#define BEGIN_TILING_DATA_DEF(Name) \
    class alignas(8) Name { \
    public: \
        static constexpr const char* tiling_name = #Name; \
        Name() {} \
        explicit Name(void* buffer) { SetDataPtr(buffer); } \
        ~Name() { if (::toprope::tiling_mirror.object == (char*)this) ::toprope::tiling_mirror = {}; } \
        size_t GetDataSize() const { return sizeof *this; } \
        void SaveToBuffer(void* buffer, size_t room) const { if (sizeof *this <= room) memcpy(buffer, this, sizeof *this); } \
        void SetDataPtr(void* buffer) { ::toprope::tiling_mirror = {(char*)this, (char*)buffer, sizeof *this}; }
#define TILING_DATA_FIELD_DEF(type, name) \
    type name##_ = {}; \
    void set_##name(type value) { ::toprope::set_field(&name##_, &value, sizeof value); } \
    type get_##name() const { return name##_; } \
    TOPROPE_FIELD(name, ::toprope::number_name<type>(), 0)
#define TILING_DATA_FIELD_DEF_ARR(type, count, name) \
    type name##_[count] = {}; \
    void set_##name(const type* values) { ::toprope::set_field(name##_, values, sizeof name##_); } \
    type* get_##name() const { return const_cast<type*>(name##_); } \
    TOPROPE_FIELD(name, ::toprope::number_name<type>(), count)
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) alignas(8) type name; TOPROPE_FIELD(name, #type, 0)
#define END_TILING_DATA_DEF };
#define REGISTER_TILING_DATA_CLASS(op, Name) static const bool TOPROPE_UNIQUE = ::toprope::note_tiling(#op, Name::tiling_name);
