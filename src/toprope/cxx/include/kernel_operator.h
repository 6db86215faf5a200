// Ascend C for the vector cores of A2 and A3.
#pragma once
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <tuple>
#include <utility>

#include "toprope/buffers.h"
#include "toprope/internals.h"

constexpr int32_t g_coreType = AscendC::AIV;
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define ASCEND_IS_NOT_AIV constexpr(false)
#define ASCEND_IS_NOT_AIC constexpr(true)
#define PRELOAD(...)
#define TRACE_START(...)
#define TRACE_STOP(...)
#define KERNEL_LOG(...)
#define PRINTF printf
using namespace toprope::kernel_types;

// The compiler's own scalar functions. Their empty packs make any function of the user's a better match.
namespace toprope::builtins {
template <typename A, typename B, typename... None> constexpr std::common_type_t<A, B> min(A a, B b, None...)
{
    return b < a ? b : a;
}
template <typename A, typename B, typename... None> constexpr std::common_type_t<A, B> max(A a, B b, None...)
{
    return a < b ? b : a;
}
template <typename T, typename... None> std::enable_if_t<std::is_same_v<T, half>, float> sqrt(T value, None...)
{
    return sqrtf(value);
}
template <typename T, typename... None> std::enable_if_t<std::is_same_v<T, half>, float> abs(T value, None...)
{
    return fabsf(value);
}
}  // namespace toprope::builtins
using namespace toprope::builtins;

inline uint8_t* GetSysWorkSpacePtr() { return toprope::block().workspace; }

namespace AscendC {

namespace Std {
using namespace std;
template <typename A, typename B> constexpr A min(A a, B b) { return b < a ? b : a; }
template <typename A, typename B> constexpr A max(A a, B b) { return a < b ? b : a; }
}  // namespace Std
template <typename A, typename B> struct IsSameType : std::is_same<A, B> { };
template <bool condition, typename A, typename B> struct Conditional : std::conditional<condition, A, B> { };
template <typename T, typename... Types> constexpr bool SupportType() { return (std::is_same_v<T, Types> || ...); }

using ::GetSysWorkSpacePtr;
inline void SetSysWorkspace(GM_ADDR workspace) { toprope::block().workspace = GetSysWorkSpacePtr() ?: workspace; }
inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return (GetSysWorkSpacePtr() ?: workspace) + RESERVED_WORKSPACE; }
TOPROPE_UNCHECKED inline int64_t GetBlockIdx() { return toprope::block().index; }
TOPROPE_UNCHECKED inline int64_t GetBlockNum() { return toprope::block().count; }
inline int64_t GetTaskRatio() { return toprope::block().ratio; }
inline int64_t GetTaskRation() { return GetTaskRatio(); }
inline int64_t GetSubBlockNum() { return GetTaskRatio(); }
inline int64_t GetSubBlockIdx() { return GetBlockIdx() % GetTaskRatio(); }
inline void GetArchVersion(uint32_t& version) { version = __CCE_AICORE__; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
TOPROPE_INLINE void InitSocState() { SetAtomicNone(), SetMaskNorm(), ResetMask(); }

// Hints that change no result. Tasks run one after the other here.
template <pipe_t = PIPE_MTE3, pipe_t = PIPE_FIX, bool = false> void SetNextTaskStart() { }
template <bool = false> void WaitPreTaskEnd() { }
template <typename T> void DataCachePreload(const GlobalTensor<uint64_t>&, T) { }
inline void ICachePreLoad(int64_t) { }
inline int64_t GetICachePreloadStatus() { return 0; }
inline void MetricsProfStart() { }
inline void MetricsProfStop() { }
inline void DataStoreBarrier() { }

constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b ? (int64_t(a) + b - 1) / b : 0; }
constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
template <int bit> int64_t GetBitCount(uint64_t value) { return __builtin_popcountll(bit ? value : ~value); }
template <int bit> int64_t GetSFFValue(uint64_t value) { return __builtin_ffsll(bit ? value : ~value) - 1; }
inline int64_t CountLeadingZero(uint64_t value) { return value ? __builtin_clzll(value) : 64; }
inline int64_t CountBitsCntSameAsSignBit(int64_t value)
{
    return value == 0 || value == -1 ? -1 : __builtin_clrsbll(value);
}
template <int bit> int64_t ScalarGetCountOfValue(uint64_t value) { return GetBitCount<bit>(value); }
template <int bit> int64_t ScalarGetSFFValue(uint64_t value) { return GetSFFValue<bit>(value); }
inline int64_t ScalarCountLeadingZero(uint64_t value) { return CountLeadingZero(value); }
template <typename T, typename U = float> constexpr U ToFloat(const T& value) { return value; }
inline bfloat16_t ToBfloat16(const float& value) { return value; }
inline float Cast(const bfloat16_t& value) { return value; }
inline bfloat16_t Cast(const float& value) { return value; }
template <typename T, typename U, RoundMode mode> TOPROPE_INLINE U Cast(T value)
{
    return ScalarCast<T, U, mode>(value);
}

template <typename T> TOPROPE_INLINE GlobalTensor<T> PastDCache(T* address)
{
    GlobalTensor<T> tensor = toprope::global_at(address);
    tensor.lease &= ~toprope::DIRECT;
    return tensor;
}
template <typename T> TOPROPE_INLINE T ReadGmByPassDCache(T* address) { return PastDCache(address).GetValue(0); }
template <typename T> TOPROPE_INLINE void WriteGmByPassDCache(T* address, toprope::Same<T> value)
{
    PastDCache(address).SetValue(0, value);
}

template <typename... Args> void printf(const char* format, const Args&... args)
{
    if (toprope::toprope_in_kernel()) toprope::call("checks.show", format, args...);
    else ::printf(format, args...);
}

}  // namespace AscendC
