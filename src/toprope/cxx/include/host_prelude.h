// What nearly every program includes, to be precompiled.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "toprope/aclnn.h"
