"""tikicpulib.h: the vendor's way to run a kernel on the CPU, which kernel unit tests use."""

from functools import partial

from toprope.cxx.host_calls import HostHeader
from toprope.runtime import device

header = HostHeader(__name__, '#include <unistd.h>\n#include "program_prelude.h"\n#include "securec.h"')
ALIASES = {"toprope/tikicpulib.h": "tikicpulib.h kernel_fp16.h"}

header.text("""enum class KernelMode { MIX_MODE, AIC_MODE, AIV_MODE };
namespace toprope {
inline uint64_t cpu_tiling_key;
inline Cores cpu_cores = VECTORS;
}""")
with header.block("namespace AscendC"):
    # The host writes this memory directly, as it does pinned memory.
    header.function("void* GmAlloc(size_t size)", partial(device.malloc, pinned=True))
    header.function("void GmFree(void* address)", partial(device.free, pinned=True))
    header.text("""using ::KernelMode;
inline void SetKernelMode(KernelMode mode)
{
    constexpr toprope::Cores cores[] = {toprope::MIX_1_2, toprope::CUBE, toprope::VECTORS};
    toprope::cpu_cores = cores[int(mode)];
}""")
header.text("""#ifndef TILING_KEY_VAR
#define TILING_KEY_VAR ::toprope::cpu_tiling_key
#endif
#define ICPU_SET_TILING_KEY(key) (::toprope::cpu_tiling_key = (key))
#define ICPU_RUN_KF(kernel, blocks, ...) \\
    (::toprope::enter(#kernel, ::toprope::cpu_cores, [&] { kernel(__VA_ARGS__); }, {}), \\
     ::toprope::launch(blocks), aclrtSynchronizeDevice())""")
