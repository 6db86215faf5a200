"""tikicpulib.h: the vendor's way to run a kernel on the CPU, which kernel unit tests use."""

from functools import partial

from toprope.cxx import launches
from toprope.cxx.host_calls import HostHeader
from toprope.runtime import device

header = HostHeader(__name__, '#include <unistd.h>\n#include "toprope/aclnn.h"\n#include "kernel_operator.h"')
ALIASES = {"toprope/tikicpulib.h": "tikicpulib.h kernel_fp16.h", "securec.h": "tikicpulib.h"}

_MODES = {"MIX_MODE": launches.MIXED | 2, "AIC_MODE": launches.CUBE, "AIV_MODE": 1}

header.enum(_MODES, "KernelMode")
with header.block("namespace AscendC"):
    # The host writes this memory directly, as it does pinned memory.
    header.function("void* GmAlloc(size_t size)", partial(device.malloc, pinned=True))
    header.function("void GmFree(void* address)", partial(device.free, pinned=True))
    header.function("void SetKernelMode(KernelMode cores)", launches.run_kernels_on)
    header.text("using ::KernelMode;")
header.text("""namespace toprope { inline uint64_t cpu_tiling_key; }
#ifndef TILING_KEY_VAR
#define TILING_KEY_VAR ::toprope::cpu_tiling_key
#endif
#define ICPU_SET_TILING_KEY(key) (::toprope::cpu_tiling_key = (key))
#define ICPU_RUN_KF(kernel, blocks, ...) (kernel(__VA_ARGS__), ::toprope::launch(blocks), aclrtSynchronizeDevice())""")
