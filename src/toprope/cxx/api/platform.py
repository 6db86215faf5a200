"""platform_ascendc.h: what tiling code asks about the chip."""

from typing import Any

from toprope import sessions
from toprope.chips import KIB, SYSTEM_WORKSPACE_BYTES
from toprope.cxx.declarations import Header

header = Header(__name__)
ALIASES = {"toprope/platform.h": "tiling/platform/platform_ascendc.h platform/platform_ascendc.h tiling/tiling_api.h"}

_SOCS = """ASCEND910 ASCEND910B ASCEND310P ASCEND310B ASCEND950 ASCEND910_55 ASCEND910_93 KIRINX90 KIRIN9030 MC62CM12A
    RESERVED_VERSION"""
_ARCHITECTURES = (1001, 2002, 2102, 2201, 3002, 3003, 3004, 3102, 3113, 3505, 3510, 5102)
_MEMORIES = "L0_A L0_B L0_C L1 L2 UB HBM FB BT RESERVED"


def chip() -> Any:
    return sessions.current.options.chip


def memory_size(number: int) -> int:
    return (
        64 * KIB,
        64 * KIB,
        128 * KIB,
        512 * KIB,
        chip().l2_bytes,
        chip().ub_bytes,
        chip().hbm_bytes,
        2 * KIB,
        KIB,
        0,
    )[number]


def _numbered(names: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split())}


header.text("namespace fe { class PlatFormInfos; }")
header.enum({f"DAV_{number}": number for number in _ARCHITECTURES} | {"DAV_RESV": 0xFFFF}, "NpuArch")
with header.block("namespace platform_ascendc"):
    header.enum(_numbered(_SOCS) | {"ASCEND910_95": _numbered(_SOCS)["ASCEND950"]}, "SocVersion")
    header.enum(_numbered(_MEMORIES), "CoreMemType")
    header.enum({f"RESERVED_SIZE_{size}K": size * KIB for size in (8, 16, 32)}, "ReservedSize")
    header.text(f"""
class PlatformAscendC {{
public:
    explicit PlatformAscendC(fe::PlatFormInfos*) {{}}
    uint32_t GetCoreNumAic() const {{ return toprope::call("api.platform.chip").get("cube_cores"); }}
    uint32_t GetCoreNumAiv() const {{ return toprope::call("api.platform.chip").get("vector_cores"); }}
    uint32_t GetCoreNum() const {{ return GetCoreNumAiv(); }}
    uint32_t GetCoreNumVector() const {{ return 0; }}
    SocVersion GetSocVersion() const {{ return SocVersion::ASCEND910B; }}  // on A3 too
    NpuArch GetCurNpuArch() const {{ return NpuArch::DAV_2201; }}
    uint32_t GetLibApiWorkSpaceSize() const {{ return {SYSTEM_WORKSPACE_BYTES}; }}
    void ReserveLocalMemory(ReservedSize size) {{ reserved = uint64_t(size); }}
    void GetCoreMemSize(const CoreMemType& type, uint64_t& size) const
    {{
        size = toprope::call("api.platform.memory_size", type).as<uint64_t>();
        size -= type == CoreMemType::UB ? reserved : 0;
    }}
    uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t cubes, uint32_t vectors) const
    {{
        return cubes && vectors > cubes ? (slices + vectors / cubes - 1) / (vectors / cubes) : slices;
    }}
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const
    {{
        return CalcTschNumBlocks(slices, cubes, vectors);
    }}

private:
    uint64_t reserved = 0;
}};

struct PlatformAscendCManager {{
    static PlatformAscendC* GetInstance(const char* = nullptr)
    {{
        static PlatformAscendC platform(nullptr);
        return &platform;
    }}
}};""")
