// The same for a file that holds kernels or launches too.
#include "host_prelude.h"
#include "kernel_operator.h"

inline std::ostream& operator<<(std::ostream& stream, half value) { return stream << float(value); }
