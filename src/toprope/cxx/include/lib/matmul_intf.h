// Vector operators include this without using the cube unit, a few of them for its constants.
#pragma once
#include "kernel_operator.h"

namespace matmul {}
namespace AscendC {
constexpr uint32_t EIGHT = 8, SIXTEEN = 16;
}
