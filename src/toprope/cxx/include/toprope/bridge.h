// Calls from C++ into toprope's Python, and back.
//
// A Python exception does not pass through C++ as an exception, which user code could swallow: control jumps straight
// to the innermost call from Python, which raises it. A C++ exception is raised there as a ProgramError.
#pragma once
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#define TOPROPE_UNCHECKED __attribute__((no_sanitize("kernel-address", "signed-integer-overflow")))
// An API function finds the user's line from its return address, so it keeps its own frame...
#define TOPROPE_API __attribute__((noinline)) TOPROPE_UNCHECKED inline
// ...and a wrapper around one has none.
#define TOPROPE_INLINE __attribute__((always_inline)) inline
#define TOPROPE_CALLER __builtin_return_address(0)

namespace toprope {

#if defined(__aarch64__) && __GNUC__ < 13
using Half = __fp16;
#else
using Half = _Float16;
#endif

class Result;
template <typename T, typename = void> constexpr bool is_container = false;
template <typename T> constexpr bool is_container<T, std::void_t<typename T::value_type>> = true;
template <typename T, typename = void> constexpr bool is_string = false;
template <typename T> constexpr bool is_string<T, std::void_t<typename T::traits_type>> = true;

// A reference to a Python object. Numbers, enumerations, strings and containers convert by value, and other pointers
// to their address. A class derived from Object wraps a Python object; a pointer to one is a handle (see bridge.py).
class Object {
public:
    Object() = default;
    Object(const Object& other);
    Object& operator=(const Object& other);
    ~Object();
    template <typename T, typename = std::enable_if_t<!std::is_base_of_v<Object, T>>>
    Object(const T& value) : Object(from(value))
    {
    }

    template <typename... Args> Result call(const char* method, const Args&... args) const;
    template <typename... Args> Result operator()(const Args&... args) const;
    Result get(const char* attribute) const;
    void set(const char* attribute, const Object& value) const;
    Result item(const Object& key) const;
    size_t length() const;
    bool is_none() const { return object_ == nullptr; }
    template <typename T> T as() const;

    static Object text(const char* data, size_t size);
    static Object list();
    // A Python function that runs `body(data, arguments)`.
    static Object function(Object (*body)(void* data, const Object& arguments), void* data);

private:
    friend struct Python;
    template <typename T> static Object from(const T& value);
    static Object boolean(bool value), integer(int64_t value), natural(uint64_t value), real(double value);
    Result apply(std::initializer_list<Object> arguments) const;
    int64_t to_integer() const;
    double to_real() const;
    const char* to_text() const;  // lives as long as the process
    void* to_handle() const;

    void* object_ = nullptr;
};

class Result : public Object {
public:
    explicit Result(const Object& object) : Object(object) { }
    template <typename T, typename = std::enable_if_t<!std::is_base_of_v<Object, T>>> operator T() const
    {
        return as<T>();
    }
};

// The attribute that "module.name" names, with the module counted from toprope.cxx.
Result find(const char* path);
template <typename... Args> Result call(const char* path, const Args&... args) { return find(path)(args...); }

// Generated functions (see declarations.py) pass the addresses of their values, and a code for each element type.
struct Address {
    template <typename T> TOPROPE_INLINE Address(const T& value) : at(&value) { }
    const void* at;
};
void forward(const char* header, int index, const void* caller, std::initializer_list<Address> values);
template <typename T> inline constexpr int dtype_code = -1;
template <typename T> using Same = typename std::enable_if<true, T>::type;  // T, but never deduced

template <typename... Args> Result Object::operator()(const Args&... args) const { return apply({Object(args)...}); }
template <typename... Args> Result Object::call(const char* method, const Args&... args) const
{
    return get(method)(args...);
}

template <typename R, typename... Args> Object callback(R (*target)(Args...))
{
    auto body = [](void* data, const Object& arguments) -> Object {
        struct Call {  // braces evaluate the arguments in order
            Object result;
            Call(R (*target)(Args...), std::decay_t<Args>... args)
            {
                if constexpr (std::is_void_v<R>) target(args...);
                else result = target(args...);
            }
        };
        size_t next = 0;
        return Call{reinterpret_cast<R (*)(Args...)>(data), arguments.item(next++).as<std::decay_t<Args>>()...}.result;
    };
    return target ? Object::function(body, reinterpret_cast<void*>(target)) : Object();
}

template <typename T> Object Object::from(const T& value)
{
    using Pointee = std::remove_cv_t<std::remove_pointer_t<std::decay_t<T>>>;
    if constexpr (std::is_null_pointer_v<T>) return {};
    else if constexpr (std::is_same_v<T, bool>) return boolean(value);
    else if constexpr (std::is_unsigned_v<T>) return natural(value);
    else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) return integer(static_cast<int64_t>(value));
    else if constexpr (std::is_function_v<Pointee>) return callback(+value);
    else if constexpr (std::is_same_v<Pointee, char>) return value ? text(value, __builtin_strlen(value)) : Object();
    else if constexpr (std::is_convertible_v<T, const Object*>)
        return value ? static_cast<const Object&>(*value) : Object();
    else if constexpr (std::is_pointer_v<T>) return natural(reinterpret_cast<uintptr_t>(value));
    else if constexpr (is_string<T>) return text(value.data(), value.size());
    else if constexpr (is_container<T> || std::is_array_v<T>) {
        Object items = list();
        for (const auto& item : value) items.call("append", item);
        return items;
    } else return real(static_cast<double>(value));
}

template <typename T> T Object::as() const
{
    if constexpr (std::is_base_of_v<Object, T>) {
        T wrapper;
        static_cast<Object&>(wrapper) = *this;
        return wrapper;
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) return static_cast<T>(to_integer());
    else if constexpr (std::is_same_v<T, const char*> || is_string<T>) return to_text();
    else if constexpr (std::is_convertible_v<T, const Object*>) return static_cast<T>(to_handle());
    else if constexpr (std::is_pointer_v<T>) return reinterpret_cast<T>(to_integer());
    else if constexpr (is_container<T>) {
        T items;
        for (size_t index = 0; index < length(); ++index)
            items.insert(items.end(), item(index).as<typename T::value_type>());
        return items;
    } else return static_cast<T>(to_real());
}

}  // namespace toprope
