"""Tells a build that failed on a part of CANN that is not modelled from one that failed on the user's mistake."""

import re
from itertools import product

from toprope.errors import TopropeError, UnsupportedError
from toprope.toolchain import CompileError

# Each pattern matches whole names, or paths of headers.
_PARTS = {
    "the cube unit": r"""\w*Matmul\w* \w*MATMUL\w* TCubeTiling Cube\w+ Mmad\w* Fix[pP]ipe\w* \w*LoadData\w* Conv[23]\w*
        Gemm TSCM Get(MM|MDL|Normal|Basic|IBShare\w*|Special\w*)Config Set(HF32|MM|Fmatrix|Fix[pP]ipe|Aipp)\w* CFG_\w+
        Kfc\w+ InitConstValue\w* LoadImageToLocal QuantMode_t DataCopy(CO12Dst|Enhanced)Params __(cbuf|ca|cb|cc|fbuf)__
        ASC_(L[01]\w*|BT)_SIZE \S*(matmul|catlass|tensor_api)\S*""",
    "SIMT": r"Simt __simt_\w+ threadIdx blockIdx blockDim gridDim dim3 __launch_bounds__ LAUNCH_BOUND simt_api/\S+",
    "the Ascend 950": r"""Reg MicroAPI RegTensor MaskReg __simd_\w+ __VEC_SCOPE__ asc_vf_call VF_CALL GetVecLen
        VECTOR_REG_WIDTH Get(Runtime)?UBSize\w* fp[48]\w*_t hifloat8_t complex(32|64) (Res|S)etLoopModePara NdDma\w+
        LoopModeParams PaddingMode MultiCopy\w+ Mutex\w* \w+MutexID Subs Divs Ands Ors Neg Prelu Mull MulsCast ExpSub
        AbsSub (De)?Interleave Truncate BinaryConfig Atomic(Add|Max|Min|Cas|Exch) ResetCtrlSpr (Get|Clear)Spr
        (Anti|De)?[Qq]uantize (Bitwise|Logical)(And|Not|Or|Xor)s? Clamp Fma Hypot Is(Finite|Inf|Nan) Rint SinCos Where
        PhiloxRandom NumericLimits GetSsbufBaseAddr GetVecRegLen MarkStamp Nop __trap \w*BroadcastTiling\w*
        TopK(Config|Algo|Order) (Atan|Cos|Sin|Erf|Fmod|Power|Tanh)(Config|Algo)""",
    "older chips": r"Scatter Proposal(Concat|Extract) RpSort16 MrgSort4 VectorPadding",
    "the C API for kernels": r"c_api/\S+ asc_\w+",
    "graph mode": r"ge_\w+\.h graph\.h ge/\S+ \w+_ops\.h aclop\w+ acl(Create|Destroy)?(TensorDesc|DataBuffer)",
    "run-time compilation": r"aclrtc\w+ acl/acl_rt_compile\.h",
    "communication between chips": r"Hccl\w* hccl/\S+",
    "PyTorch's NPU plugin": r"torch_npu/\S+",
    "CANN's libraries": r"""aclmdl\w+ aclrt[A-Z]\w+ aclprof\w+ aclnnop/\S+ atvoss/\S+ lib/\S+_intf\.h adv_api/\S+
        \w+SpmBuffer Make(Coord|Tensor\w*) Crd2Idx GroupBarrier Async SK_BIND
        Get\w+(TmpSize|TmpBufferFactorSize|TilingInfo|WorkSpaceSize) GetCoreMemBw CheckLocalMemoryIA\w*
        utils/eigen_tensor\.h \S*context_builder\.h ToFile""",
}
_ERROR = re.compile(r"^(.+?:\d+):\d+: (?:fatal )?error: (.*)", re.MULTILINE)
_COMPLAINTS = (
    r"(\S+): No such file",
    r"has no member named '(\w+)'",
    r"there are no arguments to '(\w+)'",
    r"'(?:\w+::)*(\w+)' (?:was not declared|is not a member|has not been declared|is not a namespace|.*does not name)",
)


def explain(error: CompileError) -> TopropeError:
    for place, message in _ERROR.findall(error.output):
        names = [found[1] for complaint in _COMPLAINTS if (found := re.search(complaint, message))]
        for name, (part, patterns) in product(names, _PARTS.items()):
            if re.fullmatch("|".join(patterns.split()), name):
                return UnsupportedError(f"{place}: {name} is not modelled ({part})")
    return error
