// The rounding helpers of host code and kernels. They stay out of op_host.h, because many operators define their own.
#pragma once
#include <limits>
#include <type_traits>
#ifndef __CCE_AICORE__
#include "toprope/op_host.h"
#endif

namespace Ops::Base {
template <typename T> using Integer = std::enable_if_t<std::is_integral_v<T>, T>;
template <typename T> constexpr Integer<T> FloorDiv(T x, T y) { return y ? x / y : x; }
template <typename T> constexpr Integer<T> CeilDiv(T x, T y) { return y ? x / y + (x % y != 0 && (x < 0) == (y < 0)) : x; }
template <typename T> constexpr Integer<T> FloorAlign(T x, T step) { return step ? x / step * step : 0; }
template <typename T> constexpr Integer<T> CeilAlign(T x, T step) { return CeilDiv(x, step) * step; }
template <typename T> bool IsFloatEqual(T a, T b) { return (a < b ? b - a : a - b) <= std::numeric_limits<T>::epsilon(); }
#ifdef __CCE_AICORE__
constexpr uint32_t GetUbBlockSize() { return 32; }
constexpr uint32_t GetVRegSize() { return 256; }
#endif
}  // namespace Ops::Base
