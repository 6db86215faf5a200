"""Arguments that the chip does not accept, and settings that are left behind, in words."""

from collections.abc import Iterable

from toprope.dtypes import BY_CODE
from toprope.engine import codes
from toprope.engine.core.faults import FaultKind, Parameter
from toprope.engine.core.records import Register
from toprope.engine.diagnosis.case import Case, describes, finding, operand_name
from toprope.findings import Finding

_RANGE_FIXES: dict[int, str] = {
    Parameter.BUFFER_COUNT: "InitBuffer takes the number of buffers first, then the bytes of each",
    Parameter.EVENT_ID: "take ids from FetchEventID, or use one again after its wait",
}


@describes(FaultKind.WRONG_MEMORY)
def _wrong_memory(case: Case, operand: int) -> Finding:
    message = f"{operand_name(operand)} is in global memory, where this instruction needs a local tensor"
    return finding("bad-argument", message, [case.here()], "copy the data to UB first")


@describes(FaultKind.DROPPED_TAIL)
def _dropped_tail(case: Case, asked: int, handled: int, unit: int) -> Finding:
    message = f"of {asked:,} bytes only {handled:,} are handled: the length is rounded down to a multiple of {unit}"
    fix = (
        "copy the exact length with DataCopyPad" if unit == 32 else f"round the count up to a multiple of {unit} bytes"
    )
    return finding("dropped-tail", message, [case.here()], fix)


@describes(FaultKind.RANGE)
def _out_of_range(case: Case, parameter: int, value: int, lowest: int, highest: int) -> Finding:
    name = Parameter(parameter).name.lower().replace("_", " ")
    code = "flag-misuse" if parameter == Parameter.EVENT_ID else "bad-argument"
    message = f"the {name} is {value:,}; {case.launch.chip.name} allows {lowest:,} to {highest:,}"
    fix = _RANGE_FIXES.get(parameter, "split the work into several calls")
    return finding(code, message, [case.here()], fix if value > highest else "")


@describes(FaultKind.NO_VARIANT)
def _no_variant(case: Case, key: int, packed_dtypes: int) -> Finding:
    instruction, dtypes, mode = codes.unpack(key, packed_dtypes)

    def spell(signature: Iterable[object]) -> str:
        names = list(map(str, signature))
        return names[0] if len(set(names)) == 1 else f"({', '.join(names)})"

    modes = [other for other in instruction.modes or () if instruction.variant(dtypes, other)]
    given = f"{spell(dtypes)}" + (f" in mode {mode}" if modes else "")
    allowed = [other.name for other in modes] or list(map(spell, instruction.signatures))
    message = f"{case.launch.chip.name} has no {instruction.cxx[0]} for {given}"
    return finding("bad-argument", message, [case.here()], f"use one of: {', '.join(allowed)}")


@describes(FaultKind.MIXED_TYPES)
def _mixed_types(case: Case, dst: int, src: int) -> Finding:
    message = f"a copy from {BY_CODE[src]} to {BY_CODE[dst]}: copies do not convert"
    return finding("bad-argument", message, [case.here()], "use Cast to convert, or ReinterpretCast to keep the bytes")


@describes(FaultKind.NO_DEQ_SCALE)
def _no_deq_scale(case: Case) -> Finding:
    message = "a conversion from int32 to half multiplies by a scale that this kernel has not set"
    return finding("uninitialized", message, [case.here()], "call SetDeqScale first, with 1.0 for a plain conversion")


@describes(FaultKind.STATE_LEFT_SET)
def _state_left_set(case: Case, register: int) -> Finding:
    state, call = {
        Register.MASK_COUNTS: ("the mask in counter mode", "SetMaskNorm"),
        Register.ATOMIC: ("atomic writes switched on", "SetAtomicNone"),
    }.get(Register(register), ("a mask set", "ResetMask"))
    message = f"the kernel ends with {state}, which the next kernel on this core inherits"
    return finding("state-left-set", message, [case.here()], f"call {call} before the kernel ends", "warning")
