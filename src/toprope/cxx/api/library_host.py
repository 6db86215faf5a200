"""tiling_api.h: how much scratch space library calls need, and their tilings."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

from toprope.asc import adv
from toprope.asc.adv import tilings
from toprope.asc.adv.tilings import Tiling
from toprope.cxx.api.library_types import UNARY, USINGS
from toprope.cxx.declarations import Header
from toprope.dtypes import BY_CODE
from toprope.isa.sorting import RECORD_BYTES

header = Header(
    __name__, "\n".join(f'#include "toprope/{name}.h"' for name in ("library_types", "ge", "platform", "tiling_data"))
)
ALIASES = {"toprope/library_host.h": "tiling/tiling_api.h"}

Call = Callable[..., Any]

# In the parameter lists below, each word stands for one of these. A word that the size does not depend on has no name.
_WORDS = {
    "shape": "const TensorShape& shape",
    "original": "const TensorShape& original",
    "size": "uint32_t type_size",
    "type": "TensorDataType type_code",
    "max": "out uint32_t& most",
    "min": "out uint32_t& least",
    "dims": "const TensorShape&",
    "dtype": "TensorDataType",
    "platform": "const platform_ascendc::PlatformAscendC&",
    "flag": "bool",
    "flag?": "bool = false",
    "number": "uint32_t",
    "length": "uint32_t length",
    "groups": "uint32_t groups",
    "inner": "int32_t inner",
    "outter": "int32_t outter",
    "pattern": "ReducePattern",
    "mode": "TopKMode",
    "order": "const SortConfig&",
    "config": "const TransDataConfig&",
}
_USUAL = "shape size flag max min"


def _declare(result: str, name: str, words: str, target: Call, tiling: str = "") -> None:
    parameters = (f"out {tiling}& tiling" if word == "tiling" else _WORDS[word] for word in words.split())
    header.function(f"{result} {name}({', '.join(parameters)})", target)


def _sizes(
    call: Call, shape: Sequence[int] = (), type_size: int = 4, type_code: int | None = None, length: int = 1
) -> tuple[int, int]:
    size = type_size if type_code is None else BY_CODE[type_code].size
    return adv.get_max_min_tmp_size(call, (*shape, length), size)


def _succeeding(target: Call) -> Call:
    """For a function that also returns true."""
    return lambda **named: (True, *found) if isinstance(found := target(**named), tuple) else (True, found)


def _max_min(
    call: Call, words: str = _USUAL, name: str = "", result: str = "void", suffix: str = "MaxMinTmpSize"
) -> None:
    sizes = partial(_sizes, call)
    _declare(
        result, f"Get{name or vars(call)['cxx']}{suffix}", words, sizes if result == "void" else _succeeding(sizes)
    )


def _each_bound(call: Call, words: str, name: str = "") -> None:
    for place, bound in enumerate(("Max", "Min")):
        function = f"Get{name or vars(call)['cxx']}{bound}TmpSize"
        _declare("uint32_t", function, words, partial(lambda place, **named: _sizes(call, **named)[place], place))


def _factor(call: Call, words: str = "size", name: str = "") -> None:
    """The most scratch space, as a multiple of the input and some bytes more."""
    function = f"Get{name or vars(call)['cxx']}TmpBufferFactorSize"
    _declare("void", function, f"{words} max min", lambda **named: (int(_sizes(call, **named)[1] > 0), 0))


def _tiling(name: str, words: str, kind: type[Tiling], target: Call, result: str = "void") -> None:
    _declare(result, name, words, target if result == "void" else _succeeding(target), kind.__name__)


def _elementwise() -> None:
    for name in (*UNARY.split(), "axpy", "fmod", "geglu", "reglu", "xor", "reduce_xor_sum"):
        _max_min(getattr(adv, name))
        _factor(getattr(adv, name))
    _max_min(adv.clamp_max, name="Clamp")
    _factor(adv.clamp_max, name="Clamp")
    for call, words, factor_words, result in (
        (adv.exp, _USUAL, "size", "bool"),
        (adv.round, f"platform {_USUAL}", "platform size", "void"),
        (adv.swiglu, "shape size max min flag", "size", "void"),
        (adv.mean, "length size number flag max min", "size", "void"),
    ):
        _max_min(call, words, result=result)
        _factor(call, factor_words)
    _declare(
        "void",
        "GetPowerMaxMinTmpSize",
        "shape original flag size flag max min",
        lambda shape, original, type_size: max(_sizes(adv.power, operand, type_size) for operand in (shape, original)),
    )
    _factor(adv.power, "flag flag flag size")
    _max_min(adv.gelu, "shape size max min")
    _each_bound(adv.gelu, "shape size")
    for call in (adv.silu, adv.swish):
        _max_min(call, suffix="TmpSize")


def _is_basic_block(tiling: Tiling) -> bool:
    return bool(tiling.split_m % 8 == 0 and tiling.src_k % 64 == 0 and 0 < tiling.src_k < 2048)


def _softmaxes() -> None:
    for call, name, bound_words, tiling_words in (
        (adv.softmax, "SoftMax", "shape size flag", "shape size number tiling"),
        (adv.softmax_flash, "SoftMaxFlash", "shape size flag flag", "shape size number tiling flag?"),
        (adv.softmax_grad, "SoftMaxGrad", "shape size flag flag", "shape size number tiling flag?"),
        (
            adv.softmax_flash_v2,
            "SoftMaxFlashV2",
            "shape number size flag flag? flag?",
            "shape number size number tiling flag flag? flag?",
        ),
    ):
        _each_bound(call, bound_words, name)
        _tiling(f"{name}TilingFunc", tiling_words, tilings.SoftMaxTiling, adv.softmax_tiling)
    _max_min(adv.softmax_flash_v3, "shape number size max min flag flag?", "SoftMaxFlashV3")
    _tiling(
        "SoftMaxFlashV3TilingFunc",
        "shape number size number tiling flag flag?",
        tilings.SoftMaxTiling,
        adv.softmax_tiling,
    )
    _each_bound(adv.log_softmax, "shape size flag")
    kind = tilings.LogSoftMaxTiling
    _tiling("LogSoftMaxTilingFunc", "shape size number tiling", kind, partial(adv.softmax_tiling, kind=kind))
    header.function("bool IsBasicBlockInSoftMax(SoftMaxTiling tiling, uint32_t = 2)", _is_basic_block)


def _stated_norm(kind: type[Tiling], shape: Sequence[int]) -> Tiling:
    """The shape is B, S, H, and H before padding."""
    return adv.norm_tiling(kind, shape[:3], *shape[3:4])


def _padded_norm(kind: type[Tiling], shape: Sequence[int], original: Sequence[int]) -> Tiling:
    return adv.norm_tiling(kind, shape, original[-1])


def _norms() -> None:
    for call, kind in (
        (adv.layer_norm, tilings.LayerNormTiling),
        (adv.layer_norm_grad, tilings.LayerNormGradTiling),
        (adv.layer_norm_grad_beta, tilings.LayerNormGradBetaTiling),
    ):
        name = vars(call)["cxx"]
        _declare(
            "void",
            f"Get{name}MaxMinTmpSize",
            _USUAL,
            partial(lambda call, shape, type_size: _sizes(call, shape[:3], type_size), call),
        )
        for spelling in ("Tiling", "Tilling") if call is adv.layer_norm else ("Tiling",):
            _tiling(f"Get{name}ND{spelling}Info", "shape number number flag tiling", kind, partial(_stated_norm, kind))
    _max_min(adv.layer_norm_rstd, "shape size flag flag flag max min")
    words = "shape number number flag flag tiling"
    _tiling("GetLayerNormNDTilingInfo", words, tilings.LayerNormSeparateTiling, tilings.separate_norm_tiling)
    _max_min(adv.normalize, "shape number size flag flag flag max min")
    _max_min(adv.welford_update, "shape size number flag flag max min")
    _max_min(adv.welford_finalize)
    _max_min(adv.deep_norm, "shape size flag flag max min", result="bool")
    _max_min(adv.rmsnorm, "shape size max min flag?", result="bool")
    for kind, words in ((tilings.DeepNormTiling, "flag flag tiling"), (tilings.RmsNormTiling, "tiling flag?")):
        _tiling(
            f"Get{kind.__name__}Info",
            f"shape original number number {words}",
            kind,
            partial(_padded_norm, kind),
            "bool",
        )
    _max_min(adv.batch_norm, "shape dims size flag max min flag?", result="bool")
    words = "shape original number number flag tiling flag?"
    _tiling("GetBatchNormNDTilingInfo", words, tilings.BatchNormTiling, adv.batch_norm_tiling, "bool")
    _max_min(adv.group_norm, "shape size flag number max min")
    _tiling(
        "GetGroupNormNDTilingInfo",
        "shape number size flag groups tiling",
        tilings.GroupNormTiling,
        adv.group_norm_tiling,
    )


def _reductions_and_sorting() -> None:
    for kind in ("sum", "mean", "prod", "max", "min", "any", "all"):
        _max_min(getattr(adv, f"reduce_{kind}"), "shape type pattern flag flag max min")
    _max_min(adv.sum, "length size flag max min")
    _max_min(adv.cumsum, "shape size flag flag max min")
    _declare("uint32_t", "GetSortTmpSize", "platform length number", lambda length: length * RECORD_BYTES)
    header.enum({"RADIX_SORT": 0, "MERGE_SORT": 1}, "SortType")
    header.struct("SortConfig", dict, "SortType type; bool isDescend, hasSrcIndex, hasDstIndex", required=0)
    words = "shape dtype dtype flag order max min"
    _declare("void", "GetSortMaxMinTmpSize", words, lambda shape: (prod(shape) * RECORD_BYTES,) * 2)
    _declare("uint32_t", "GetConcatTmpSize", "platform number number", lambda: 0)
    _max_min(adv.topk, "platform length number flag flag mode flag size max min", result="bool")
    words = "platform inner outter number number flag mode flag tiling"
    _tiling("TopKTilingFunc", words, tilings.TopkTiling, tilings.topk_tiling, "bool")


def _quantization() -> None:
    for call, factor_words in ((adv.quant, ""), (adv.dequant, "shape")):
        _max_min(call, "shape size max min")
        _factor(call, factor_words)
    words = "shape dims flag dtype type"
    _max_min(adv.anti_quant, f"{words} max min")
    _each_bound(adv.anti_quant, words)
    _factor(adv.anti_quant, words)


def _layouts_and_filters() -> None:
    _max_min(adv.broadcast, "platform dims shape size flag max min", "BroadCast")
    _max_min(adv.pad, "shape size max min")
    _tiling("PadTilingFunc", "shape original number number tiling", tilings.PadTiling, adv.pad_tiling)
    _max_min(adv.unpad, "platform shape size max min")
    _tiling("UnPadTilingFunc", "shape number number tiling", tilings.UnPadTiling, adv.unpad_tiling)
    for name, words in (("Transpose", "number"), ("ConfusionTranspose", "number"), ("ConfusionTransposeOnly", "")):
        _max_min(adv.transpose, "shape size number max min", name)
        _tiling(
            f"Get{name}TilingInfo",
            f"shape number number {words} tiling",
            tilings.ConfusionTransposeTiling,
            adv.transpose_tiling,
        )
    header.text("struct TransDataConfig;")
    _max_min(adv.trans_data, "platform shape dims type config max min", result="bool")
    _max_min(adv.drop_out)
    _each_bound(adv.drop_out, "shape size flag")
    for name in ("Select", "SelectWithBytesMask"):
        _max_min(adv.select, "dims dims size shape number flag max min", name)
        _each_bound(adv.select, "dims dims size shape number flag", name)
    for name in ("Arange", "ArithProgression"):
        _max_min(adv.arange, "max min", name)


header.text(f"namespace optiling {{ {USINGS} }}")
with header.block("namespace AscendC"):
    header.text("using TensorShape = ge::Shape; using TensorDataType = ge::DataType;")
    for _declare_all in (
        _elementwise,
        _softmaxes,
        _norms,
        _reductions_and_sorting,
        _quantization,
        _layouts_and_filters,
    ):
        _declare_all()
