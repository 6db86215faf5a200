"""The tiling structs of library calls, with the manual's members, and the host functions that fill them.

A call here needs only the shape from its tiling, so the members that steer a device's inner loops stay 0.
"""

import re
from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any

from toprope.asc.adv.calls import round_up
from toprope.asc.structs import Field, Struct
from toprope.chips import BLOCK_BYTES
from toprope.dtypes import DType, bool_, float32, int32, uint16, uint32

Shape = Sequence[int]


class Tiling(Struct):
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


TILINGS: list[type[Tiling]] = []


def _tiling(name: str, *groups: str | tuple[DType, str]) -> type[Tiling]:
    """Members are listed by their names in C++. They are uint32 unless their group has a type."""
    fields = {
        re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", member).lower(): Field(dtype, name=member)
        for dtype, members in ((uint32, group) if isinstance(group, str) else group for group in groups)
        for member in members.split()
    }
    TILINGS.append(type(name, (Tiling,), {**fields, "__module__": __name__}))
    return TILINGS[-1]


_SOFTMAX = """srcM srcK srcSize outMaxM outMaxK outMaxSize splitM splitK splitSize reduceM reduceK reduceSize rangeM
    tailM tailSplitSize tailReduceSize"""
_LENGTHS = "bLength sLength hLength originalHLength"
_SIZES = "inputXSize meanVarSize numberOfTmpBuf"
_MEAN, _VARIANCE = "meanTmpTensorPos meanTmpTensorSize", "varianceTmpTensorPos varianceTmpTensorSize"
_BUFFERS = "tmpBufSize oneTmpSize firstTmpStartPos secondTmpStartPos thirdTmpStartPos loopRound"
_ROUNDS = f"{_BUFFERS} inputRoundSize inputTailSize inputTailPos meanVarRoundSize meanVarTailSize meanVarTailPos"
_NORM = f"{_SIZES} {_MEAN} {_VARIANCE} {_ROUNDS} bshCurLength bsCurLength"

SoftMaxTiling = _tiling("SoftMaxTiling", _SOFTMAX)
LogSoftMaxTiling = _tiling("LogSoftMaxTiling", _SOFTMAX)
LayerNormTiling = _tiling("LayerNormTiling", _LENGTHS, _NORM, (float32, "lastDimValueBack"))
DeepNormTiling = _tiling("DeepNormTiling", _LENGTHS, _NORM, (float32, "lastDimValueBack"))
GroupNormTiling = _tiling(
    "GroupNormTiling", "n c hw g d hwAlignSize dhwAlignSize", _NORM, (float32, "factor"), (bool_, "smallShape")
)
LayerNormSeparateTiling = _tiling(
    "LayerNormSeparateTiling",
    "aLength rLength halfAddRepeatTimes rHeadLength",
    (float32, "k2Rec k2RRec"),
    f"{_SIZES} {_VARIANCE} {_ROUNDS} arCurLength aCurLength",
    (float32, "rValueBack"),
)
LayerNormGradTiling = _tiling(
    "LayerNormGradTiling",
    f"stackBufferSize {_LENGTHS} oneCalSize nohCalSize loopNum tailSize nohTailSize",
    "tmpTensorBSHPos tmpTensorBSHSize",
    *(f"{name}TensorPos {name}TensorSize" for name in ("pdVar", "pdMean", "x1", "x2", "x3", "tmp")),
    "tmpTensor1Pos tmpTensor1Size tmpTensor2Pos tmpTensor2Size",
    "lastDimValueBack lastDimValueBackMulTwo",
)
LayerNormGradBetaTiling = _tiling(
    "LayerNormGradBetaTiling",
    f"""stackBufferSize {_LENGTHS} bshLength bsLength oneCalSize numberOfTmpBuf loopRound inputTailSize inputTailPos
    bsTailSize bshCurLength bsCurLength gammaTempTensorPos betaTempTensorPos inputDyTmpTensorPos
    resForGammaTmpTensorPos reserved""",
)
RmsNormTiling = _tiling(
    "RmsNormTiling",
    _LENGTHS,
    (float32, "reciprocalOfHLength"),
    "mainBshLength mainBsLength mainBsLengthAlign loopRound inputTailPos tailBshLength tailBsLength",
)
BatchNormTiling = _tiling(
    "BatchNormTiling",
    f"""originalBLength meanVarSize meanTmpTensorPos varianceTmpTensorPos {_BUFFERS} inputTailSize inputTailPos
    meanVarTailSize meanVarTailPos bshCurLength shCurLength""",
    (float32, "firstDimValueBack"),
    "castHalfRepStride shCurLengthBlockNum castHalfOutRepStride",
)
TopkTiling = _tiling(
    "TopkTiling",
    (int32, "tmpLocalSize allDataSize innerDataSize"),
    "sortRepeat",
    (
        int32,
        """mrgSortRepeat kAlignFourBytes kAlignTwoBytes maskOffset maskVreducev2FourBytes maskVreducev2TwoBytes
        mrgSortSrc1offset mrgSortSrc2offset mrgSortSrc3offset mrgSortTwoQueueSrc1Offset mrgFourQueueTailPara1
        mrgFourQueueTailPara2 srcIndexOffset""",
    ),
    "copyUbToUbBlockCount",
    (int32, "topkMrgSrc1MaskSizeOffset topkNSmallSrcIndexOffset"),
    "vreduceValMask0 vreduceValMask1 vreduceIdxMask0 vreduceIdxMask1",
    (uint16, " ".join(f"vreducehalfValMask{number}" for number in range(8))),
)
# The manual does not list the members of these three.
PadTiling = _tiling("PadTiling", "srcHeight srcWidth srcOriWidth")
UnPadTiling = _tiling("UnPadTiling", "srcHeight srcWidth")
ConfusionTransposeTiling = _tiling("ConfusionTransposeTiling", *(f"param{number}" for number in range(18)))


def _filled(kind: type[Tiling], **known: float) -> Tiling:
    return kind(**{name: value for name, value in known.items() if name in kind.fields})


def softmax_tiling(shape: Shape, type_size: int, kind: type[Tiling] = SoftMaxTiling) -> Tiling:
    """For every call of the softmax family. `type_size` is that of the sums and maxima."""
    rows, width, copies = prod(shape[:-1]), shape[-1], BLOCK_BYTES // type_size
    sizes: dict[str, int] = {}
    for name, columns in (("src", width), ("split", width), ("out_max", copies), ("reduce", copies)):
        sizes |= {f"{name}_m": rows, f"{name}_k": columns, f"{name}_size": rows * columns}
    return kind(range_m=1, **sizes)


def norm_tiling(kind: type[Tiling], shape: Shape, original_h: int | None = None) -> Tiling:
    """For LayerNorm, its gradients, DeepNorm and RmsNorm, on [B, S, H]. `original_h` is H before padding."""
    b, s, h = (1, 1, *shape)[-3:]
    valid = original_h or h
    lengths = {"b_length": b, "s_length": s, "h_length": h, "original_h_length": valid, "loop_round": 1}
    sizes = dict.fromkeys(("input_x_size", "bsh_length", "bsh_cur_length", "main_bsh_length"), b * s * h)
    sizes |= dict.fromkeys(("mean_var_size", "bs_length", "bs_cur_length", "main_bs_length"), b * s)
    inverses = dict.fromkeys(("last_dim_value_back", "reciprocal_of_h_length"), 1 / max(valid, 1))
    return _filled(kind, **lengths, **sizes, **({} if kind is LayerNormGradTiling else inverses))


def separate_norm_tiling(shape: Shape) -> Tiling:
    return LayerNormSeparateTiling(a_length=shape[0], r_length=shape[-1], r_value_back=1 / max(shape[-1], 1))


def batch_norm_tiling(shape: Shape, original: Shape) -> Tiling:
    batch = original[0]
    return BatchNormTiling(
        original_b_length=batch, mean_var_size=prod(shape[1:]), first_dim_value_back=1 / max(batch, 1)
    )


def group_norm_tiling(shape: Shape, type_size: int, groups: int) -> Tiling:
    """For [N, C, H, W]. In UB, each H * W is padded to whole blocks."""
    n, c, hw, d = shape[0], shape[1], prod(shape[2:]), shape[1] // max(groups, 1)
    padded = round_up(hw, BLOCK_BYTES // type_size)
    sizes = {"hw_align_size": padded, "dhw_align_size": d * padded, "input_x_size": n * c * padded}
    return GroupNormTiling(n=n, c=c, hw=hw, g=groups, d=d, mean_var_size=n * groups, factor=1 / max(d * hw, 1), **sizes)


def topk_tiling(inner: int, outter: int) -> Tiling:
    return TopkTiling(all_data_size=inner * outter, inner_data_size=2 * inner, sort_repeat=inner // 32)


def pad_tiling(shape: Shape, original: Shape) -> Tiling:
    return PadTiling(src_height=shape[0], src_width=shape[1], src_ori_width=original[1])


def unpad_tiling(shape: Shape) -> Tiling:
    return UnPadTiling(src_height=shape[0], src_width=shape[1])


def transpose_tiling(shape: Shape) -> Tiling:
    """For [B, N, S, H / N], or for [H, W]."""
    return ConfusionTransposeTiling(**{f"param{axis}": size for axis, size in enumerate(shape)})
