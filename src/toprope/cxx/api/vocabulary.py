"""Ascend C's enumerations, constants and parameter structs, and the engine's numbers for the headers."""

from toprope import asc
from toprope.chips import BLOCK_BYTES, KIB, REPEAT_BYTES, SYSTEM_WORKSPACE_BYTES, UB_BYTES
from toprope.cxx.kernel_calls import KernelHeader
from toprope.dtypes import DTYPES, bit, int8, int64, uint64
from toprope.engine.core.records import DIRECT, UNCACHED, Masking, Op, Register, TPosition
from toprope.engine.core.state import PIPES
from toprope.isa.modes import CMPMODE, ReduceOrder, RoundMode, SelMode

header = KernelHeader(__name__, after="toprope/language.h")

_CONSTANTS: dict[str, dict[str, object]] = {
    "int32_t": {
        "AIC": 1,
        "AIV": 2,
        "MIX": 0,
        "DEFAULT_BLK_NUM": 8,
        "DEFAULT_BLK_STRIDE": 1,
        "K_MAX_DIM": 8,
        "NCHW_CONV_ADDR_LIST_SIZE": 16,
        "BLOCK_CUBE": 16,
        "ONE_BYTE_BIT_SIZE": 8,
        "BRCB_BROADCAST_NUMBER": 8,
        "ONE_BLK_FLOAT_NUM": BLOCK_BYTES // 4,
        "ONE_BLK_HALF_NUM": BLOCK_BYTES // 2,
        "ONE_REPEAT_FLOAT_SIZE": REPEAT_BYTES // 4,
        "ONE_REPEAT_HALF_SIZE": REPEAT_BYTES // 2,
        "MRG_SORT_ELEMENT_LEN": 4,
        **{f"B{bits}_BYTE_SIZE": bits // 8 for bits in (8, 16, 32, 64)},
        **{f"B{bits}_DATA_NUM_PER_BLOCK": 8 * BLOCK_BYTES // bits for bits in (8, 16, 32)},
        **{f"B{bits}_DATA_NUM_PER_REPEAT": 8 * REPEAT_BYTES // bits for bits in (16, 32, 64)},
    },
    "uint8_t": {
        "DEFAULT_REPEAT_STRIDE": 8,
        "HALF_DEFAULT_REPEAT_STRIDE": 4,
        "ONE_FOURTH_DEFAULT_REPEAT_STRIDE": 2,
        "DEFAULT_DATA_COPY_STRIDE": 0,
        "DEFAULT_DATA_COPY_NBURST": 1,
        "MAX_REPEAT_TIMES": 255,
    },
    "uint16_t": {"ONE_BLK_SIZE": BLOCK_BYTES, "ONE_REPEAT_BYTE_SIZE": REPEAT_BYTES},
    "uint32_t": {"TOTAL_UB_SIZE": UB_BYTES, "TOTAL_VEC_LOCAL_SIZE": UB_BYTES - 8 * KIB},
    "uint64_t": {"MASK_PLACEHOLDER": 0, "FULL_MASK": "~0ul", "RESERVED_WORKSPACE": SYSTEM_WORKSPACE_BYTES},
}

_TYPES = {dtype.cxx: dtype for dtype in DTYPES if dtype is not bit}
for spelling, dtype in (_TYPES | {"char": int8, "long long": int64, "unsigned long long": uint64}).items():
    header.text(f"template <> inline constexpr int toprope::dtype_code<{spelling}> = {dtype.code};")

header.enum(asc.PipeID, "pipe_t", prefix="")
header.enum({str(number): number for number in range(8)}, "event_t", prefix="EVENT_ID")
header.text(f"constexpr uint64_t ASC_UB_SIZE = {UB_BYTES};")

with header.block("namespace AscendC"):
    for kind, constants in _CONSTANTS.items():
        header.text(f"constexpr {kind} {', '.join(f'{name} = {value}' for name, value in constants.items())};")
    header.text("constexpr uint64_t MASK_PLACEHOLDER_LIST[2] = {};")
    for modes in (
        TPosition,
        RoundMode,
        CMPMODE,
        ReduceOrder,
        asc.HardEvent,
        asc.Hardware,
        asc.DataFormat,
        asc.MaskMode,
        asc.CacheMode,
        asc.CacheRwMode,
    ):
        header.enum(modes)
    header.enum(SelMode, "SELMODE")
    header.text(
        "using QuePosition = TPosition; using TEventID = int8_t; using TTagType = int32_t; using TBufHandle = uint8_t*;"
    )

    for name, members in {
        "ReduceType": "SUM MAX MIN",
        "CacheLine": "SINGLE_CACHE_LINE ENTIRE_DATA_CACHE",
        "DcciDst": "CACHELINE_ALL CACHELINE_UB CACHELINE_OUT CACHELINE_ATOMIC",
        "MemDsbT": "ALL DDR UB SEQ",
        "SaturationMode": "FLOAT CAST",
        "GatherMaskMode": "VERSION_V1 VERSION_V2",
        "AtomicDtype": "ATOMIC_NONE ATOMIC_F32 ATOMIC_F16 ATOMIC_S16 ATOMIC_S32 ATOMIC_S8 ATOMIC_BF16",
        "AtomicOp": "ATOMIC_SUM",
        "TransposeType": """TRANSPOSE_TYPE_NONE TRANSPOSE_NZ2ND_0213 TRANSPOSE_NZ2NZ_0213 TRANSPOSE_NZ2NZ_012_WITH_N
            TRANSPOSE_NZ2ND_012_WITH_N TRANSPOSE_NZ2ND_012_WITHOUT_N TRANSPOSE_NZ2NZ_012_WITHOUT_N TRANSPOSE_ND2ND_ONLY
            TRANSPOSE_ND_UB_GM TRANSPOSE_GRAD_ND_UB_GM TRANSPOSE_ND2ND_B16 TRANSPOSE_NCHW2NHWC TRANSPOSE_NHWC2NCHW""",
    }.items():
        header.dialect_enum(name, members)

    struct = header.dialect_struct
    reserved = "uint32_t blockNumber = 8; bool repeatStrideMode = false, strideSizeMode = false;"
    struct(
        "UnaryRepeatParams",
        "uint16_t dstBlkStride = 1, srcBlkStride = 1; uint8_t dstRepStride = 8, srcRepStride = 8; bool _halfBlock",
        required=4,
        body=reserved,
    )
    struct(
        "BinaryRepeatParams",
        """uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1, dstRepStride = 8, src0RepStride = 8,
        src1RepStride = 8""",
        body=reserved,
    )
    struct("CopyRepeatParams", "uint16_t dstStride = 1, srcStride = 1, dstRepeatSize = 8, srcRepeatSize = 8")
    struct("BrcbRepeatParams", "uint16_t dstBlkStride = 1, dstRepStride = 8", body=reserved)
    struct("GatherRepeatParams", "uint8_t dstBlkStride = 1, dstRepStride = 8", body=reserved)
    struct(
        "GatherMaskParams",
        "uint8_t src0BlockStride = 1; uint16_t repeatTimes, src0RepeatStride = 8; uint8_t src1RepeatStride = 8",
    )
    struct(
        "DataCopyParams",
        "uint16_t blockCount = 1, blockLen, srcStride, dstStride",
        aliases={"srcStride": "srcGap", "dstStride": "dstGap"},
    )
    struct("DataCopyExtParams", "uint16_t blockCount = 1; uint32_t blockLen, srcStride, dstStride, _rsv")
    struct("DataCopyPadParams", "bool isPad; uint8_t leftPadding, rightPadding; uint64_t paddingValue")
    struct("SliceInfo", "uint32_t startIndex, endIndex = 31, stride, burstLen = 32, shapeValue", required=4)
    struct(
        "Nd2NzParams",
        "uint16_t ndNum, nValue, dValue, srcNdMatrixStride, srcDValue, dstNzC0Stride, dstNzNStride, dstNzMatrixStride",
    )
    struct(
        "Nz2NdParamsFull",
        "uint16_t ndNum = 1, nValue, dValue, srcNdMatrixStride = 1, srcNStride, dstDStride, dstNdMatrixStride = 1",
    )
    struct(
        "TransDataTo5HDParams",
        "bool dstHighHalf, srcHighHalf; uint8_t repeatTimes = 1; uint16_t dstRepStride, srcRepStride",
    )
    struct(
        "TransposeParamsExt",
        "uint16_t nSize, cSize, hSize, wSize; TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16",
    )
    struct("MrgSort4Info", "uint16_t elementLengths[4]; bool ifExhaustedSuspension; uint16_t validBit, repeatTimes = 1")
    struct("VdeqInfo", "float scale[16]; int16_t offset[16]; bool signMode[16]")

with header.block("namespace toprope"):
    header.enum(Op, prefix="")
    header.text(f"struct Masking {{ enum {{ {', '.join(f'{item.name} = {item.value}' for item in Masking)} }}; }};")
    header.text(f"struct Register {{ enum {{ {', '.join(f'{item.name} = {item.value}' for item in Register)} }}; }};")
    header.text(f"constexpr int64_t UNCACHED = {UNCACHED}, DIRECT = {DIRECT};")
    header.text(f"constexpr int VECTOR_PIPES = {PIPES};")
    header.text("int vector_pipe(int pipe);  // stops the run at the cube unit's pipes")
    header.text("AscendC::TPosition in_ub(AscendC::TPosition position);  // stops the run at the cube unit's memories")
