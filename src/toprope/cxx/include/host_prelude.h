// What nearly every program includes, to be precompiled.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "toprope/aclnn.h"

#ifndef __aarch64__
#define __fp16 _Float16  // Ascend hosts are mostly Arm, and their programs use its type
#endif
