// What Ascend C adds to C++: qualifiers, number types, launches and assertions.
#pragma once
#include <stdint.h>

#include "toprope/bridge.h"

#define __NPU_ARCH__ 2201
#define __CCE_AICORE__ 220
#define __DAV_C220_VEC__ 1

// rewriting.py reads these attributes, and the compiler ignores them.
#define __global__ __attribute__((toprope_global))
#define __aicpu__ __attribute__((toprope_core(::toprope::AICPU)))
#define __cube__ __attribute__((toprope_core(::toprope::CUBE)))
#define __mix__(cubes, vectors) __attribute__((toprope_core(::toprope::mix(cubes, vectors))))
#define KERNEL_TASK_TYPE_DEFAULT(type) __attribute__((toprope_core(type)))
#define KERNEL_TASK_TYPE(key, type) __attribute__((toprope_core(type, TILING_KEY_IS(key))))

#define __aicore__
#define __host__
#define __host_aicore__
#define __vector__
#define __schedmode__(mode)
#define __gm__
#define __ubuf__
#define __local_mem__
#define __kfc_workspace__
#define __tiling_data_ptr__
#define __inout_pipe__(...)
#define __BLOCK_LOCAL__ thread_local
#define GM_ADDR uint8_t*
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

using half = toprope::Half;
using float16_t = half;
using float32_t = float;

struct bfloat16_t {
    bfloat16_t() = default;
    template <typename T, typename = std::enable_if_t<std::is_convertible_v<T, float>>>
    constexpr bfloat16_t(T value) : bits(nearest(__builtin_bit_cast(uint32_t, static_cast<float>(value))))
    {
    }
    constexpr operator float() const { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
    static constexpr uint16_t nearest(uint32_t wide)
    {
        return wide << 1 > 0xFF000000 ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
    }
    uint16_t bits;
};
#define __bf16 bfloat16_t

namespace AscendC {
struct int4b_t {
    constexpr int4b_t(int value = 0) : storage(value & 15) { }
    constexpr operator int() const { return (storage ^ 8) - 8; }
    uint8_t storage;
};
}  // namespace AscendC
using AscendC::int4b_t;

extern __thread int64_t block_idx, block_num;

namespace toprope {

// What a kernel runs on. The positive values count the vector cores of one block.
enum Cores { AICPU = -1, CUBE = 0, VECTORS = 1, MIX_1_1 = 1 | 256, MIX_1_2 = 2 | 256, VECTORS_ONLY = 1 | 512 };
constexpr Cores mix(int cubes, int vectors) { return Cores(vectors | (cubes && vectors) << 8); }
inline namespace kernel_types {
constexpr Cores KERNEL_TYPE_AIV_ONLY = VECTORS_ONLY, KERNEL_TYPE_MIX_AIV_1_0 = VECTORS,
                KERNEL_TYPE_MIX_VECTOR_CORE = VECTORS, KERNEL_TYPE_VECTORCORE = VECTORS, KERNEL_TYPE_AICORE = VECTORS,
                KERNEL_TYPE_MIX_AICORE = VECTORS, KERNEL_TYPE_AIC_ONLY = CUBE, KERNEL_TYPE_MIX_AIC_1_0 = CUBE,
                KERNEL_TYPE_MIX_AIC_1_1 = MIX_1_1, KERNEL_TYPE_MIX_AIC_1_2 = MIX_1_2;
}

struct Argument {
    template <typename T> TOPROPE_UNCHECKED Argument(const char* name, const T& value) : name(name)
    {
        if constexpr (std::is_pointer_v<T>) address = (const void*)value;
    }
    const char* name;
    const void* address = nullptr;
};

// Calling a kernel only notes its body and arguments, for the launch that follows.
void gather(const char* name, Cores cores, void (*run)(const void*), const void* body, size_t size,
            std::initializer_list<Argument> arguments);
void launch(uint32_t blocks, const void* reserved = nullptr, void* stream = nullptr);
template <typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
TOPROPE_INLINE void launch(uint32_t blocks, T, void* stream = nullptr)
{
    launch(blocks, nullptr, stream);
}

template <typename Body> TOPROPE_UNCHECKED void run_copy(const void* body) { Body (*static_cast<const Body*>(body))(); }
template <typename Body>
TOPROPE_UNCHECKED auto enter(const char* name, Cores cores, Body body, std::initializer_list<Argument> arguments)
{
    gather(name, cores, run_copy<Body>, &body, sizeof body, arguments);
    return decltype(body())();
}

// Calls a kernel with the addresses given, if they are as many as its parameters. Returns how many those are.
template <typename... Parameters> size_t call_with(void (*kernel)(Parameters...), const Object& addresses)
{
    if (addresses.length() == sizeof...(Parameters)) {
        size_t next = 0;
        struct Call {
            Call(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
        };
        Call{kernel, addresses.item(next++).as<Parameters>()...};  // braces keep the order
    }
    return sizeof...(Parameters);
}

// The kernel side hands an instruction to the engine, and gets the words of its result.
const int64_t* issue(const void* caller, std::initializer_list<int64_t> record);
void* reference(const void* tensor, int64_t index, size_t size);
int64_t bits(const void* caller, const void* scalar, size_t size);
void read_tiling(void* target, const void* tiling, size_t size);

// One block of a launch. Python fills in the fields up to `workspace`.
struct Block {
    int64_t (*issue)(int64_t* machine, const void* file, int64_t line, const int64_t* record);
    int64_t* machine;
    uint8_t* ub;
    int64_t index, count, ratio;
    uint8_t* workspace;
    void* pipe;
};
Block& block();
extern "C" int toprope_in_kernel();

template <typename... Args> TOPROPE_API void fail(const char* condition, const char* format = "", const Args&... args)
{
    call("checks.fail", TOPROPE_CALLER, condition, format, args...);
}

}  // namespace toprope

#define TOPROPE_ASSERT(condition, ...) ((condition) ? void() : ::toprope::fail(#condition, ##__VA_ARGS__))
#define ascendc_assert TOPROPE_ASSERT
#define ASSERT TOPROPE_ASSERT
#define ASCENDC_ASSERT(condition, ...) TOPROPE_ASSERT(condition)
#define ASCENDC_DEBUG_ASSERT ASCENDC_ASSERT
#include <assert.h>

// The build of an operator defines TILING_KEY_VAR, and the type TopropeTiling if the host declares the struct.
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define TILING_KEY_LIST(first, second) (TILING_KEY_IS(first) || TILING_KEY_IS(second))
#define REGISTER_TILING_DEFAULT(...) using TopropeTiling = __VA_ARGS__
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define REGISTER_NONE_TILING
#define GET_TILING_DATA_WITH_STRUCT(type, name, tiling)                                                                \
    type name;                                                                                                         \
    ::toprope::read_tiling((void*)&name, tiling, sizeof name)
#define GET_TILING_DATA(name, tiling) GET_TILING_DATA_WITH_STRUCT(TopropeTiling, name, tiling)
#define GET_TILING_DATA_MEMBER(type, member, name, tiling)                                                             \
    GET_TILING_DATA_WITH_STRUCT(decltype(type::member), name, &((type*)(tiling))->member)
#define GET_TILING_DATA_PTR_WITH_STRUCT(type, name, tiling) type* name = (type*)(tiling)
#define COPY_TILING_WITH_STRUCT(type, source, name)                                                                    \
    GET_TILING_DATA_WITH_STRUCT(type, name##Copy, &(source));                                                          \
    const type* name = &name##Copy
#define COPY_TILING_WITH_ARRAY(type, count, source, name)                                                              \
    using name##Type = type[count];                                                                                    \
    COPY_TILING_WITH_STRUCT(name##Type, source, name)
