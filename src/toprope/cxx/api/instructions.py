"""The calls that go straight to the engine: the instruction table, copies, masks and atomics."""

from collections.abc import Iterator, Sequence

from toprope.cxx.kernel_calls import KernelHeader
from toprope.dtypes import bit
from toprope.isa import lanewise, reductions
from toprope.isa.instruction import INSTRUCTIONS, Instruction, Lanewise
from toprope.isa.modes import CMPMODE, SelMode

header = KernelHeader(__name__, after="toprope/tensors.h")

_MASKS = (
    ("{type} mask", "LEADING", "mask", "0"),
    ("const uint64_t mask[]", "BITS", "mask[0]", "mask[1]"),
    ("uint64_t mask[]", "BITS", "mask[0]", "mask[1]"),
)
_Tensors = dict[str, str]  # the element type of each, destination first


def _define(name: str, template: Sequence[str], parameters: Sequence[str], *record: object) -> None:
    head = f"template <{', '.join(template)}> " if template else ""
    body = f"TOPROPE_ISSUE({', '.join(map(str, record))});"
    header.text(f"{head}TOPROPE_API void {name}({', '.join(parameters)}) {{ {body} }}")


def _declare(tensors: _Tensors) -> list[str]:
    return [f"const LocalTensor<{kind}>& {name}" for name, kind in tensors.items()]


def _words(tensors: _Tensors) -> Iterator[str]:
    return (f"TOPROPE_WORDS({name})" for name in tensors)


def _masking(kind: str) -> str:
    return f"isSetMask ? toprope::Masking::{kind} : toprope::Masking::REGISTER"


def _vector(
    names: Sequence[str],
    instruction: object,
    tensors: _Tensors,
    *,
    extra: Sequence[str] = (),
    mode: str = "0",
    scalar: str = "0",
    count: str | None = "const int32_t&",
    layout: str = "",
    strides: Sequence[str] = (),
    types: Sequence[str] = (),
    trailing: Sequence[str] = (),
) -> None:
    """The forms with a count, a mask of leading lanes and a mask of bits. `extra` follows the tensors."""
    template = [*(f"typename {kind}" for kind in types or dict.fromkeys(tensors.values())), "bool isSetMask = true"]
    operands, start = [*_declare(tensors), *extra], ("VECTOR", instruction, len(tensors), f"int({mode})")
    if not layout:
        roles = ("dst", "src") if len(tensors) == 2 else ("dst", "src0", "src1")
        layout = f"const {'Unary' if len(tensors) == 2 else 'Binary'}RepeatParams& params"
        strides = [f"params.{role}BlkStride, params.{role}RepStride" for role in roles]
    for name in names:
        if count:
            dense = [0, 1, *["1, 8"] * len(tensors)]  # read only if the mask was set outside
            _define(
                name,
                template,
                [*operands, f"{count} count"],
                *start,
                _masking("COUNT"),
                "count",
                scalar,
                *_words(tensors),
                *dense,
            )
        for declaration, kind, low, high in _MASKS[::2]:
            # The repeat count keeps its own type, so that one above 255 is reported and does not wrap.
            parameters = [*operands, declaration.format(type="uint64_t"), "Repeats repeats", layout, *trailing]
            record = (*start, _masking(kind), low, scalar, *_words(tensors), high, "repeats", *strides)
            _define(name, [*template, "typename Repeats = uint8_t"], parameters, *record)


def _regular(entry: Lanewise) -> None:
    """An entry whose calls list the destination, the sources, the scalar and the mode, in that order."""
    is_uniform = all(len(set(signature)) == 1 for signature in entry.signatures)
    gives_bits = any(signature[0] is bit for signature in entry.signatures)
    source = "T" if is_uniform or gives_bits else "U"
    tensors = {"dst": "U" if gives_bits else "T", **dict.fromkeys(entry.sources, source)}
    has_scalar = entry.takes_scalar
    extra = [f"const PrimT<{source}>& scalar"] * has_scalar
    extra += [f"const {entry.modes.__name__}& mode"] if entry.modes else []
    _vector(
        entry.cxx,
        entry.number,
        tensors,
        extra=extra,
        mode="mode" if entry.modes else "0",
        scalar="TOPROPE_BITS(scalar)" if has_scalar else "0",
        count="uint32_t" if entry.modes else "const int32_t&",
        types="T" if is_uniform else "TU",
    )


def _selects() -> None:
    first, scalar, tensor = (entry.number for entry in lanewise.SELECTS)
    tensors = {"dst": "T", "bits": "U", "src0": "T"}
    strides = [f"params.{role}BlkStride, params.{role}RepStride" for role in ("dst", "src0", "src1")]
    strides.insert(1, "1, 8")
    common = {"count": "uint32_t", "layout": "const BinaryRepeatParams& params"}
    chosen = f"mode == SELMODE::{SelMode.VSEL_CMPMASK_SPR.name} ? {first} : {tensor}"
    _vector(["Select"], chosen, tensors | {"src1": "T"}, extra=["SELMODE mode"], strides=strides, **common)
    _vector(
        ["Select"],
        scalar,
        tensors,
        extra=["PrimT<T> scalar", "SELMODE"],
        scalar="TOPROPE_BITS(scalar)",
        strides=strides[:3],
        **common,
    )


def _reduce(name: str, instruction: object, order: str, *, chooses: bool = False, ordered: bool = False) -> None:
    """`order` lists the parameters after the tensors."""
    tensors = {"dst": "T", "src": "U" if chooses else "T"}
    template = ["ReduceType type", "typename T", "typename U"] if chooses else ["typename T"]
    mode = "0" if not ordered else "type == ReduceType::SUM ? 0 : int(order)" if chooses else "int(order)"
    for declaration, kind, low, high in _MASKS[:2]:
        parameters = [
            declaration.format(type="int32_t") if word == "mask" else f"int32_t {word}" for word in order.split()
        ]
        parameters += ["ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX"] * ordered
        record = ("VECTOR", instruction, 2, mode, _masking(kind), low, 0, *_words(tensors), high, "repeats")
        _define(
            name,
            [*template, "bool isSetMask = true"],
            _declare(tensors) + parameters,
            *record,
            "1, dstRepStride, srcBlkStride, srcRepStride",
        )


def _reductions() -> None:
    def by_type(entries: dict[str, Instruction]) -> str:
        return (
            "".join(f"type == ReduceType::{name.upper()} ? {entry.number} : " for name, entry in entries.items()) + "0"
        )

    strides = "dstRepStride srcBlkStride srcRepStride"
    for entry in (reductions.PAIR_SUM, *reductions.BLOCK.values()):
        _reduce(entry.cxx[0], entry.number, f"repeats mask {strides}")
    for entry in reductions.WHOLE.values():
        _reduce(entry.cxx[0], entry.number, f"mask repeats {strides}", ordered=entry.modes is not None)
    _reduce(
        "RepeatReduceSum",
        reductions.WHOLE["sum"].number,
        "repeats mask dstBlkStride srcBlkStride dstRepStride srcRepStride",
    )
    _reduce("ReducePairElem", reductions.PAIR_SUM.number, f"mask repeats {strides}", chooses=True)
    _reduce("ReduceDataBlock", by_type({**reductions.BLOCK}), f"mask repeats {strides}", chooses=True)
    _reduce("ReduceRepeat", by_type({**reductions.WHOLE}), f"mask repeats {strides}", chooses=True, ordered=True)
    tensors = dict.fromkeys(("dst", "src", "work"), "T")
    counted, (dst, src, work) = [*_declare(tensors), "int32_t count"], _words(tensors)
    summed = (
        "VECTOR",
        reductions.TOTAL["sum"].number,
        2,
        0,
        _masking("COUNT"),
        "count",
        0,
        dst,
        src,
        "0, 1, 1, 8, 1, 8",
    )
    _define("ReduceSum", ["typename T", "bool isSetMask = true"], counted, *summed)
    order = "int(calIndex ? ReduceOrder::ORDER_VALUE_INDEX : ReduceOrder::ORDER_ONLY_VALUE)"
    for entry in (reductions.TOTAL["max"], reductions.TOTAL["min"]):
        record = ("VECTOR", entry.number, 3, order, "toprope::Masking::COUNT", "count", 0, dst, src, work)
        _define(entry.cxx[0], ["typename T"], [*counted, "bool calIndex = false"], *record)


def _operators() -> None:
    numbers = {entry.name: entry.number for entry in INSTRUCTIONS}
    arithmetic = {"+": "add", "-": "sub", "*": "mul", "/": "div", "&": "bitwise_and", "|": "bitwise_or"}
    meanings = {symbol: (numbers[name], 0) for symbol, name in arithmetic.items()}
    meanings |= {
        symbol: (lanewise.COMPARE.number, mode.value)
        for symbol, mode in zip(("<", ">", "==", "<=", ">=", "!="), CMPMODE, strict=True)
    }
    for symbol, (number, mode) in meanings.items():
        operands = ", ".join(_declare({"src0": "T", "src1": "T"}))
        header.text(
            f"""template <typename T> toprope::Expression<T> operator{symbol}({operands})
            {{ return {{{number}, {mode}, src0, src1}}; }}"""
        )


def _copies() -> None:
    header.text("""template <typename T> struct DataCopyPadExtParams {
        DataCopyPadExtParams() = default;
        TOPROPE_UNCHECKED DataCopyPadExtParams(bool pad, uint8_t left, uint8_t right, T value)
        : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value) {}
        bool isPad = false; uint8_t leftPadding = 0, rightPadding = 0; T paddingValue = 0; };""")
    ends = ("TOPROPE_WORDS(dst)", "TOPROPE_WORDS(src)")
    bursts = (*ends, "params.blockCount, params.blockLen, params.srcStride, params.dstStride")
    for target, source in (("Local", "Global"), ("Global", "Local"), ("Local", "Local")):
        tensors = [f"const {target}Tensor<T>& dst", f"const {source}Tensor<T>& src"]
        _define("DataCopy", ["typename T"], [*tensors, "uint32_t count"], "COPY", *ends, "count")
        _define("DataCopy", ["typename T"], [*tensors, "const DataCopyParams& params"], "COPY_BLOCKS", *bursts)
        for params, padding in (
            ("DataCopyParams", "DataCopyPadParams"),
            ("DataCopyExtParams", "DataCopyPadExtParams<PrimT<T>>"),
        ):
            parameters = [*tensors, f"const {params}& params"]
            if target == "Global":
                _define("DataCopyPad", ["typename T"], parameters, "COPY_PAD", *bursts)
            elif source == "Global":
                pad = "pad.isPad, pad.leftPadding, pad.rightPadding, TOPROPE_BITS(pad.paddingValue)"
                _define("DataCopyPad", ["typename T"], [*parameters, f"const {padding}& pad"], "COPY_PAD", *bursts, pad)


def _registers() -> None:
    def setter(name: str, template: Sequence[str], parameters: Sequence[str], **values: object) -> None:
        calls = (f"TOPROPE_ISSUE(SET_REGISTER, toprope::Register::{key}, {value});" for key, value in values.items())
        head = f"template <{', '.join(template)}> " if template else ""
        header.text(f"{head}TOPROPE_API void {name}({', '.join(parameters)}) {{ {' '.join(calls)} }}")

    typed = ["typename T", "MaskMode mode = MaskMode::NORMAL"]
    _define("SetVectorMask", typed, ["uint64_t high", "uint64_t low"], "SET_MASK, toprope::Masking::BITS, low, high")
    counted = "mode == MaskMode::COUNTER ? toprope::Masking::BITS : toprope::Masking::LEADING"
    _define("SetVectorMask", typed, ["int32_t count"], "SET_MASK", counted, "count, 0")
    _define("ResetMask", [], [], "SET_MASK, toprope::Masking::BITS, -1, -1")
    setter("SetMaskCount", [], [], MASK_COUNTS=1)
    setter("SetMaskNorm", [], [], MASK_COUNTS=0)
    setter("SetPadValue", ["typename T", "TPosition = TPosition::MAX"], ["T value"], PAD_VALUE="TOPROPE_BITS(value)")
    for entry in (lanewise.ATOMIC_ADD, lanewise.ATOMIC_MAX, lanewise.ATOMIC_MIN):
        setter(f"Set{entry.cxx[0]}", ["typename T"], [], ATOMIC=entry.number, ATOMIC_TYPE="toprope::dtype_code<T>")
    setter("SetAtomicType", ["typename T"], [], ATOMIC_TYPE="toprope::dtype_code<T>")
    for name in ("SetAtomicNone", "DisableDmaAtomic"):
        setter(name, [], [], ATOMIC=0)


with header.block("namespace AscendC"):
    for _entry in INSTRUCTIONS:
        if isinstance(_entry, Lanewise) and _entry.regular:
            _regular(_entry)
    _vector(
        ["Duplicate"],
        lanewise.DUPLICATE.number,
        {"dst": "T"},
        extra=["const PrimT<T>& scalar"],
        scalar="TOPROPE_BITS(scalar)",
        layout="uint16_t blockStride, uint8_t repeatStride",
        strides=["blockStride, repeatStride"],
    )
    _vector(
        ["Copy"],
        lanewise.COPY.number,
        {"dst": "T", "src": "T"},
        count=None,
        layout="const CopyRepeatParams& params",
        strides=["params.dstStride, params.dstRepeatSize, params.srcStride, params.srcRepeatSize"],
    )
    _vector(
        ["ShiftRight"],
        f"roundEn ? {lanewise.SHIFT_RIGHT_ROUNDING.number} : {lanewise.SHIFT_RIGHT.number}",
        {"dst": "T", "src": "T"},
        extra=["const PrimT<T>& scalar"],
        scalar="TOPROPE_BITS(scalar)",
        count=None,
        trailing=["bool roundEn"],
    )
    _selects()
    _reductions()
    _operators()
    _copies()
    _registers()
