"""The vector library calls: Ascend C's high-level API, under pyasc's names where it has them."""

# ruff: noqa: F401
from typing import NoReturn

from toprope.asc.adv import tilings
from toprope.asc.adv.calls import get_max_min_tmp_size
from toprope.asc.adv.elementwise import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    axpy,
    ceil,
    clamp_max,
    clamp_min,
    cos,
    cosh,
    digamma,
    erf,
    erfc,
    exp,
    faster_gelu,
    faster_gelu_v2,
    floor,
    fmod,
    frac,
    geglu,
    gelu,
    lgamma,
    log,
    log2,
    log10,
    power,
    reglu,
    round_,
    sigmoid,
    sign,
    silu,
    sin,
    sinh,
    swiglu,
    swish,
    tan,
    tanh,
    trunc,
    xor,
)
from toprope.asc.adv.fills import arange, fill
from toprope.asc.adv.filters import MaskShapeInfo, drop_out, select
from toprope.asc.adv.layouts import PadParams, TransDataConfig, broadcast, pad, trans_data, transpose, unpad
from toprope.asc.adv.norms import (
    LayerNormConfig,
    LayerNormPara,
    WelfordFinalizePara,
    WelfordUpdateParam,
    batch_norm,
    deep_norm,
    group_norm,
    layer_norm,
    layer_norm_grad,
    layer_norm_grad_beta,
    layer_norm_rstd,
    normalize,
    rmsnorm,
    welford_finalize,
    welford_update,
)
from toprope.asc.adv.quantization import (
    AntiQuantShapeInfo,
    DeQuantMode,
    DequantParams,
    QuantConfig,
    anti_quant,
    dequant,
    quant,
)
from toprope.asc.adv.reductions import (
    CumSumConfig,
    CumSumInfo,
    ReducePattern,
    SumParams,
    cumsum,
    mean,
    reduce_all,
    reduce_any,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    reduce_xor_sum,
    sum_,
)
from toprope.asc.adv.softmaxes import (
    SoftmaxConfig,
    SoftmaxMode,
    SoftMaxParams,
    SoftMaxShapeInfo,
    adjust_softmax_res,
    log_softmax,
    simple_softmax,
    softmax,
    softmax_flash,
    softmax_flash_v2,
    softmax_flash_v3,
    softmax_grad,
)
from toprope.asc.adv.sorting import TopKInfo, TopKMode, concat, extract, get_sort_len, get_sort_offset, sort, topk
from toprope.asc.adv.tilings import (
    batch_norm_tiling,
    group_norm_tiling,
    norm_tiling,
    pad_tiling,
    softmax_tiling,
    transpose_tiling,
    unpad_tiling,
)
from toprope.errors import UnmodelledName

round, sum, SoftmaxTiling = round_, sum_, tilings.SoftMaxTiling
globals().update({kind.__name__: kind for kind in tilings.TILINGS})

_CUBE_WORDS = ("matmul", "cube", "config", "conv")


def __getattr__(name: str) -> NoReturn:
    is_cube = any(word in name.lower() for word in _CUBE_WORDS)
    reason = (
        "belongs to the cube unit, which is not modelled" if is_cube else "is not modelled, or is not a name of pyasc"
    )
    raise UnmodelledName(f"asc.adv.{name} {reason}", name=name)
