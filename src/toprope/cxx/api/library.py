"""The library calls of `toprope.asc.adv`, in every form that the manual gives for A2 and A3."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from toprope import asc
from toprope.asc import adv
from toprope.cxx.api.library_types import UNARY
from toprope.cxx.codecs import CODECS, array
from toprope.cxx.kernel_calls import KernelHeader

import_module("toprope.cxx.api.routines")  # for the codec of MrgSortSrcList

header = KernelHeader(
    __name__, '#include <array>\n#include <tuple>\n#include "toprope/library_types.h"', after="toprope/routines.h"
)

_TMP, _COUNT = "[Local<uint8_t> temp_buffer]", "[uint32_t count]"
_FLAG = "bool = false"  # a hint that changes no result
_T = f"typename T, {_FLAG}"
_REUSE = "bool is_reuse_source = false"
_REUSING = f"typename T, {_REUSE}"
_NZ = "bool data_format_nz = false"
_SHAPE = "SoftMaxShapeInfo shape_info = {}"
_HINTS = "const SoftmaxConfig& = SOFTMAX_DEFAULT_CFG"
_SOFTMAX_TYPES = (("T", "T"), ("half", "float"))  # of the matrices, and of the sums and maxima


def _tensors(names: str, dtype: str = "T") -> str:
    return ", ".join(f"Local<{dtype}> {name}" for name in names.split())


def _offer(call: Callable[..., Any], template: str, *parameters: str, name: str = "", result: str = "void") -> None:
    """Declare a call under its own name in Ascend C, unless another is given."""
    name = name or vars(call.func if isinstance(call, partial) else call)["cxx"]
    header.function(f"template <{template}> {result} {name}({', '.join(parameters)})", call)


def _aggregate(name: str, make: Callable[..., Any], fields: str, body: str = "") -> None:
    header.struct(name, make, fields, required=0, body=body)


def _unpacking(call: Callable[..., None]) -> Callable[..., None]:
    """For a call whose template has a `config` that Python takes as separate keywords."""
    return lambda config, **named: call(**named, **vars(config))


def _elementwise() -> None:
    one, two = _tensors("dst src"), _tensors("dst src0 src1")
    for name in (*UNARY.split(), "round", "silu"):
        _offer(getattr(adv, name), _REUSING, one, _TMP, _COUNT)
    for call in (adv.gelu, adv.faster_gelu, adv.faster_gelu_v2):
        _offer(call, f"{_T}, {_FLAG}", one, _TMP, "uint32_t count")
    for call in (adv.fmod, adv.xor, adv.geglu, adv.reglu, adv.power):
        _offer(call, _T, two, _TMP, _COUNT)
    for operands in ("Local<T> src0, T src1", "T src0, Local<T> src1"):
        _offer(adv.power, _T, "Local<T> dst", operands, _TMP, _COUNT)
    for call in (adv.clamp_max, adv.clamp_min):
        _offer(call, _T, one, _TMP, "T scalar, uint32_t count")
    _offer(adv.swish, _T, one, "uint32_t count, T scalar")
    _offer(adv.swiglu, _T, two, "float scalar", _TMP, _COUNT)
    _offer(adv.exp, f"typename T, uint8_t taylor_expand_level, {_REUSE}", one, _TMP, "uint32_t count")
    scaled = "Local<T> dst, Local<U> src, U scalar, Local<uint8_t> temp_buffer, uint32_t count"
    _offer(adv.axpy, f"typename T, typename U, {_FLAG}", scaled)


def _softmaxes() -> None:
    sizes = "uint32_t srcM, srcK, oriSrcM, oriSrcK"
    header.enum(adv.SoftmaxMode)
    _aggregate("SoftMaxShapeInfo", adv.SoftMaxShapeInfo, sizes)
    _aggregate("SoftMaxParams", adv.SoftMaxParams, f"{sizes}, loopCnt = 1, splitMeanCnt = 8; float alpha = 0.9375")
    config = "bool isCheckTiling = true; uint32_t oriSrcM, oriSrcK; SoftmaxMode mode"
    header.struct("SoftmaxConfig", adv.SoftmaxConfig, config, required=1)
    header.text("constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG = {true};")
    tiling, plain = f"{_TMP}, SoftMaxTiling tiling", f"{_T}, {_FLAG}, {_NZ}, {_HINTS}"
    flash = f"""typename T, bool is_update = false, {_FLAG}, {_FLAG}, {_NZ},
        const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG"""
    for data, total in _SOFTMAX_TYPES:
        dst, src, running = _tensors("dst", data), _tensors("src", data), _tensors("src exp_max", data)
        _offer(adv.softmax, plain, dst, _tensors("sum max", total), src, tiling, _SHAPE)
        _offer(adv.simple_softmax, plain, dst, _tensors("in_sum in_max", total), src, tiling, _SHAPE)
        operands = dst, _tensors("sum max", total), running, _tensors("in_sum in_max", total)
        _offer(adv.softmax_flash, f"{_T}, {_FLAG}", *operands, tiling, "bool is_update = false", _SHAPE)
        outputs = f"{dst}, [Local<T> out_reduce_max]" if data == total else dst
        operands = outputs, _tensors("exp_sum max", total), running, _tensors("in_exp_sum in_max", total)
        _offer(adv.softmax_flash_v2, flash, *operands, tiling, _SHAPE)
    _offer(partial(adv.softmax, sum=None, max=None), f"{_T}, {_FLAG}, {_HINTS}", _tensors("dst src"), tiling, _SHAPE)
    _offer(
        adv.softmax_flash_v3,
        f"typename T, typename U, bool is_update = false, {_FLAG}, {_FLAG}, {_FLAG}, {_HINTS}",
        "Local<T> dst",
        _tensors("mean exp_sum max", "U"),
        _tensors("src exp_max"),
        _tensors("in_mean in_exp_sum in_max", "U"),
        tiling,
        "SoftMaxParams params",
    )
    _offer(adv.log_softmax, f"{_T}, {_NZ}", _tensors("dst sum max src"), _TMP, "LogSoftMaxTiling tiling", _SHAPE)
    gradient = f"{_T}, {_NZ}", _tensors("dst grad src"), tiling
    _offer(adv.softmax_grad, *gradient, "bool is_front = false", _SHAPE)
    _offer(partial(adv.softmax_grad, is_front=True), *gradient, _SHAPE, name="SoftmaxGradFront")
    _offer(
        adv.adjust_softmax_res,
        f"typename T, typename U, {_NZ}, uint8_t step_size_mode = 0",
        "Local<T> softmax_res, Local<U> max, uint32_t from_bits, T to, SoftMaxShapeInfo shape_info",
        result="bool",
    )
    header.text("""constexpr SoftMaxTiling SoftMaxFlashV2TilingFunc(const SoftMaxShapeInfo& shape,
    uint32_t, uint32_t size, uint32_t, bool = false, bool = false, bool = false, bool = false)
{
    uint32_t m = shape.srcM, k = shape.srcK, copies = ONE_BLK_SIZE / size;
    return {m, k, m * k, m, copies, m * copies, m, k, m * k, m, copies, m * copies, 1};
}""")


def _norms() -> None:
    optional = "bool isNoBeta, isNoGamma, isOnlyOutput"
    _aggregate("LayerNormConfig", adv.LayerNormConfig, f"{optional}, isOutputRstd = true")
    _aggregate(
        "NormalizeConfig", adv.LayerNormConfig, f"ReducePattern _reducePattern; int32_t _aLength = -1; {optional}"
    )
    for name in ("LayerNormPara", "NormalizePara"):
        _aggregate(name, adv.LayerNormPara, "uint32_t aLength, rLength, rLengthWithPadding")
    _aggregate("LayerNormGradShapeInfo", SimpleNamespace, "DataFormat dataFormat")
    _aggregate("WelfordUpdateConfig", SimpleNamespace, "bool isInplace")
    _aggregate("WelfordFinalizeConfig", SimpleNamespace, "bool isCorrection")
    _aggregate("WelfordUpdateParam", adv.WelfordUpdateParam, "uint32_t rnLength, abLength, abComputeLength; float nRec")
    _aggregate(
        "WelfordFinalizePara",
        adv.WelfordFinalizePara,
        """uint32_t rnLength, abLength, headCount, headCountLength, tailCount, tailCountLength;
        float abRec, rRec, rRecWithCorrection""",
    )
    header.text("""constexpr LayerNormConfig LNCFG_NORM; constexpr NormalizeConfig NLCFG_NORM;
constexpr WelfordUpdateConfig WFUPDATE_DEFAULT_CFG; constexpr WelfordFinalizeConfig WFFINALIZE_DEFAULT_CFG;""")
    operands, basic = _tensors("dst mean variance src gamma beta"), f"{_T}, {_FLAG}"
    for call, template in ((adv.layer_norm, _REUSING), (adv.group_norm, _REUSING), (adv.batch_norm, basic)):
        _offer(call, template, operands, _TMP, f"T epsilon, {vars(call)['cxx']}Tiling tiling")
    _offer(adv.rmsnorm, _T, _tensors("dst src gamma"), _TMP, "T epsilon, RmsNormTiling tiling")
    operands = _tensors("dst mean variance src gx beta gamma")
    _offer(adv.deep_norm, f"{_REUSING}, {_FLAG}", operands, _TMP, "T alpha, T epsilon, DeepNormTiling tiling")
    weighted = "Local<T> src, Local<U> gamma, Local<U> beta"
    _offer(
        adv.layer_norm_rstd,
        f"typename U, {_T}, const LayerNormConfig& config = LNCFG_NORM",
        f"Local<T> dst, {_tensors('mean rstd', 'float')}, {weighted}",
        f"float epsilon, {_TMP}, LayerNormPara para, LayerNormSeparateTiling _",
    )
    _offer(
        adv.normalize,
        f"typename U, {_T}, const NormalizeConfig& config = NLCFG_NORM",
        f"Local<T> dst, {_tensors('rstd mean variance', 'float')}, {weighted}",
        f"{_TMP}, float epsilon, NormalizePara para",
    )
    operands = _tensors("pd_x res_for_gamma dy src variance mean gamma")
    _offer(
        adv.layer_norm_grad,
        _REUSING,
        operands,
        _TMP,
        "T epsilon, LayerNormGradTiling tiling, LayerNormGradShapeInfo _ = {}",
    )
    operands = _tensors("pd_gamma pd_beta res_for_gamma dy")
    _offer(adv.layer_norm_grad_beta, _REUSING, operands, _TMP, "LayerNormGradBetaTiling tiling")
    running = "mean variance in_mean in_variance"
    _offer(
        _unpacking(adv.welford_update),
        f"typename T, typename U, {_REUSE}, const WelfordUpdateConfig& config = WFUPDATE_DEFAULT_CFG",
        f"{_tensors(running, 'U')}, Local<T> src, {_TMP}, WelfordUpdateParam para",
        name="WelfordUpdate",
    )
    _offer(
        _unpacking(adv.welford_finalize),
        f"{_FLAG}, const WelfordFinalizeConfig& config = WFFINALIZE_DEFAULT_CFG",
        f"{_tensors(running, 'float')}, [Local<int32_t> counts], {_TMP}, WelfordFinalizePara para",
        name="WelfordFinalize",
    )


def _reductions() -> None:
    with header.block("namespace Pattern::Reduce"):
        for pattern in adv.ReducePattern:
            header.text(f"struct {pattern.name} {{ static constexpr auto value = ReducePattern::{pattern.name}; }};")
    for kind in ("sum", "mean", "prod", "max", "min", "any", "all"):
        _offer(
            getattr(adv, f"reduce_{kind}"),
            f"typename T, typename Axes, {_REUSE}",
            f"{_tensors('dst src')}, {_TMP}, const uint32_t src_shape[2]",
            "bool src_inner_pad, ReducePattern pattern = Axes::value",
        )
    for name in ("SumParams", "MeanParams"):
        _aggregate(name, adv.SumParams, "uint32_t outter = 1, inner, n")
    _offer(adv.sum, f"typename T, int32_t = -1, {_FLAG}, {_FLAG}", _tensors("dst src"), _TMP, "SumParams params")
    template = f"typename T, typename acc_type = T, {_FLAG}, {_FLAG}, int32_t = -1"
    _offer(adv.mean, template, _tensors("dst src"), _TMP, "MeanParams params")
    _offer(adv.reduce_xor_sum, _REUSING, _tensors("dst src0 src1"), _TMP, "uint32_t count")
    header.enum({"CUMSUM_ALGORITHM_LINEBYLINE": 0, "CUMSUM_ALGORITHM_SKLANSKY": 1}, "CumSumAlgorithm")
    fields = "bool isLastAxis = true, isReuseSource, outputLastRow; CumSumAlgorithm _algorithm"
    _aggregate("CumSumConfig", adv.CumSumConfig, fields)
    _aggregate("CumSumInfo", adv.CumSumInfo, "uint32_t outter, inner")
    header.text("constexpr CumSumConfig defaultCumSumConfig = {true, false, true};")
    template = "typename T, const CumSumConfig& config = defaultCumSumConfig"
    _offer(adv.cumsum, template, _tensors("dst last_row src"), _TMP, "CumSumInfo info")


def _merge(sorted_num: int, **named: Any) -> None:
    taken: list[int] = []
    asc.mrg_sort(sorted_num=taken, **named)
    array(CODECS["uint32_t"], 4).write(sorted_num, taken)


def _sorting() -> None:
    header.text("""template <typename T>
void Concat(LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t) { dst = src; }
template <typename T> constexpr uint32_t GetSortLen(uint32_t count) { return count * (8 / sizeof(T)); }
template <typename T> constexpr uint32_t GetSortOffset(uint32_t offset) { return GetSortLen<T>(offset); }""")
    sorted_operands = _tensors("dst concat"), "Local<uint32_t> index, Local<T> tmp, int32_t repeat_time"
    _offer(adv.sort, "typename T, bool is_full_sort", *sorted_operands)
    _offer(
        adv.extract, "typename T", "Local<T> dst_value, Local<uint32_t> dst_index, Local<T> src, int32_t repeat_time"
    )
    _offer(
        _merge,
        "typename T, bool is_exhausted_suspension = false",
        "Local<T> dst, MrgSortSrcList<T> sort_list, const uint16_t element_count_list[4], uint32_t* sorted_num",
        "uint16_t valid_bit, int32_t repeat_time",
        name="MrgSort",
    )
    _aggregate("TopKInfo", adv.TopKInfo, "int32_t outter = 1, inner, n")
    _offer(
        adv.topk,
        f"""typename T, bool is_init_index = false, bool is_has_finish = false, {_FLAG},
        TopKMode topk_mode = TopKMode::TOPK_NORMAL""",
        "Local<T> dst_value, Local<int32_t> dst_index, Local<T> src, Local<int32_t> src_index, Local<bool> finish",
        f"{_TMP}, int32_t k, TopkTiling tiling, TopKInfo info, bool is_largest = true",
    )


def _quantization() -> None:
    header.struct("AscendQuantConfig", adv.QuantConfig, "uint32_t calcCount, offsetCount, scaleCount, workLocalSize")
    header.text("constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG = {0, 0, 0, 0};")
    for factors in (
        f"float scale, float offset, {_COUNT}",
        "Local<T> scale, T offset, [uint32_t scale_count, uint32_t count]",
        "Local<T> scale, Local<T> offset, [uint32_t scale_count, uint32_t offset_count, uint32_t count]",
    ):
        template = f"{_T}, const AscendQuantConfig& config = ASCEND_QUANT_DEFAULT_CFG"
        _offer(adv.quant, template, "Local<int8_t> dst, Local<T> src", _TMP, factors)
    header.enum(adv.DeQuantMode, prefix="")
    _aggregate("DequantParams", adv.DequantParams, "uint32_t m, n, calCount")
    for scale, extent in (("Local<U>", "DequantParams params"), ("U", "DequantParams params"), ("Local<U>", _COUNT)):
        template = "typename T, typename U, DeQuantMode mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW"
        _offer(adv.dequant, template, f"Local<T> dst, Local<int32_t> src, {scale} scale", _TMP, extent)
    _aggregate(
        "AntiQuantShapeInfo", adv.AntiQuantShapeInfo, "uint32_t offsetHeight, offsetWidth, scaleHeight, scaleWidth"
    )
    for factors in ("[Local<U> offset], Local<U> scale", "[U offset], U scale"):
        _offer(
            partial(adv.anti_quant, offset=None),
            "typename T, typename U, bool is_transpose",
            f"Local<U> dst, Local<T> src, {factors}, {_TMP}, uint32_t k, AntiQuantShapeInfo shape_info = {{}}",
        )


def _layouts() -> None:
    for name in ("Broadcast", "BroadCast"):
        _offer(
            lambda dim, **named: adv.broadcast(**named),
            f"typename T, int32_t dim, int32_t axis, {_FLAG}",
            f"{_tensors('dst src')}, const uint32_t dst_shape[dim], const uint32_t src_shape[dim], {_TMP}",
            name=name,
        )
    header.struct("PadParams", adv.PadParams, "uint16_t leftPad, rightPad; int32_t padValue")
    header.struct("UnPadParams", adv.PadParams, "uint16_t leftPad, rightPad")
    _offer(adv.pad, "typename T", _tensors("dst src"), "PadParams params", _TMP, "PadTiling tiling")
    _offer(adv.unpad, "typename T", _tensors("dst src"), "UnPadParams params", _TMP, "UnPadTiling tiling")
    for name in ("Transpose", "ConfusionTranspose"):
        details = "TransposeType transpose_type, ConfusionTransposeTiling tiling"
        _offer(adv.transpose, "typename T", _tensors("dst src"), _TMP, details, name=name)
    _aggregate("TransDataConfig", adv.TransDataConfig, "DataFormat srcFormat, dstFormat")
    _offer(
        adv.trans_data,
        "typename T",
        _tensors("dst src"),
        _TMP,
        "TransDataConfig config, const int64_t src_shape[5], const int64_t dst_shape[5]",
        name="TransDataSized",
    )
    header.text("""template <typename S, typename D> struct Layout { S shape; D stride; };
template <typename... Ts> constexpr auto MakeShape(Ts... sizes) { return std::make_tuple(sizes...); }
template <typename... Ts> constexpr auto MakeStride(Ts... strides) { return std::make_tuple(strides...); }
template <typename S, typename D> constexpr Layout<S, D> MakeLayout(S shape, D stride) { return {shape, stride}; }
template <typename U, typename S> struct TransDataParams { U srcLayout; S dstLayout; };""")
    listing = "[](auto... sizes) { return std::array<int64_t, 8>{int64_t(sizes)...}; }"
    sizes = ", ".join(f"std::apply({listing}, params.{side}Layout.shape).data()" for side in ("src", "dst"))
    for declared, passed in (("", ""), ("const LocalTensor<uint8_t>& tmp, ", "tmp, ")):
        header.text(f"""template <const TransDataConfig& config, typename T, typename U, typename S> TOPROPE_INLINE
void TransData(const LocalTensor<T>& dst, const LocalTensor<T>& src, {declared}const TransDataParams<U, S>& params)
{{ TransDataSized(dst, src, {passed}config, {sizes}); }}""")


def _filters_and_fills() -> None:
    for name in ("DropOutShapeInfo", "SelectWithBytesMaskShapeInfo"):
        _aggregate(name, adv.MaskShapeInfo, "uint32_t firstAxis, srcLastAxis, maskLastAxis")
    operands = _tensors("dst src"), "Local<uint8_t> mask", _TMP, "float keep_prob, DropOutShapeInfo info"
    _offer(adv.drop_out, f"{_T}, uint32_t drop_out_mode = 0", *operands)
    for name in ("Select", "SelectWithBytesMask"):
        for sources in ("Local<T> src0, T src1", "T src0, Local<T> src1"):
            masking = "Local<U> mask, Local<uint8_t> temp_buffer, SelectWithBytesMaskShapeInfo info"
            _offer(adv.select, "typename T, typename U, bool = true", "Local<T> dst", sources, masking, name=name)
    for name in ("Arange", "ArithProgression"):
        _offer(adv.arange, "typename T", "Local<T> dst, T first_value, T diff_value, int32_t count", name=name)
    for name in ("Fill", "InitGlobalMemory", "InitOutput"):
        _offer(adv.fill, "typename T", "Global<T> dst, uint64_t size, [T value]", name=name)


with header.block("namespace AscendC"):
    for _declare in (
        _elementwise,
        _softmaxes,
        _norms,
        _reductions,
        _sorting,
        _quantization,
        _layouts,
        _filters_and_fills,
    ):
        _declare()
