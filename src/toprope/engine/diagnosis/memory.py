"""Faults of bounds, alignment, overlap and undefined bytes, in words."""

from toprope.engine.core.faults import FaultKind
from toprope.engine.core.state import Shade, Source
from toprope.engine.diagnosis.case import Case, byte_range, describes, finding, operand_name
from toprope.engine.machine import machine
from toprope.engine.sites import site_at
from toprope.findings import Finding, Site


def undefined_origin(shade: int) -> tuple[list[Site], str]:
    """Where undefined bytes of this shade come from, and the likely fix."""
    note, fix = {
        Source.BUFFER: (
            "nothing wrote them since this buffer was placed",
            "fill the buffer first, or use fewer elements",
        ),
        Source.PADDING: ("they are this copy's padding", "give the padding a value, or leave it out of the result"),
        Source.GLOBAL_MEMORY: ("they come from global memory that holds no value", "write or clear that memory first"),
        Source.SCRATCH: ("this call used them as scratch space", "keep scratch space apart from live data"),
    }[Source(machine.origins[shade].source)]
    return ([site_at(machine.origins[shade].site, note)] if shade > Shade.FRESH else []), fix


@describes(FaultKind.LOCAL_BOUNDS)
def _local_bounds(case: Case, access: int, start: int, end: int, low: int, high: int) -> Finding:
    verb = "writes" if access & 1 else "reads"
    excess = f"{low - start:,} bytes before the start" if start < low else f"{end - high:,} bytes past the end"
    lines = [
        case.here(f"{verb} UB bytes {byte_range(start, end)}"),
        *case.there(f"the tensor, UB bytes {byte_range(low, high)}"),
        *case.owner(start if start < low else high, "the neighbour that is hit"),
    ]
    message = f"an instruction {verb} {excess} of a local tensor of {high - low:,} bytes"
    return finding("out-of-bounds", message, lines, "check the length and the offset, or make the buffer larger")


@describes(FaultKind.GLOBAL_BOUNDS)
def _global_bounds(case: Case, number: int, start: int, end: int, writes: int) -> Finding:
    span, verb = case.launch.regions.spans[number], "writes" if writes else "reads"
    if number in case.launch.regions.strays:
        message = f"an instruction {verb} {end - start:,} bytes at {start:#x}, which is not device memory"
        fix = "pass memory from aclrtMalloc, not a host or null pointer; if it is, check the offset that is added to it"
        return finding("out-of-bounds", message, [case.here()], fix)
    excess = end - span.address - span.size
    where = (
        f"{span.address - start:,} bytes before the start" if start < span.address else f"{excess:,} bytes past the end"
    )
    message = f"an instruction {verb} {where} of {case.launch.regions.name(number)}, which has {span.size:,} bytes"
    fix = (
        "copy the exact length with DataCopyPad" if 0 < excess < 32 else "check the offset and the length in the tiling"
    )
    return finding(
        "out-of-bounds", message, [case.here(f"{verb} {case.launch.regions.describe(number, start, end)}")], fix
    )


@describes(FaultKind.OVERREAD)
def _overread(case: Case, number: int, start: int, end: int) -> Finding:
    span = case.launch.regions.spans[number]
    excess, name = end - span.address - span.size, case.launch.regions.name(number)
    message = f"a copy rounded up to whole blocks reads {excess} bytes past the end of {name}, which has {span.size:,}"
    lines = [case.here(f"reads {case.launch.regions.describe(number, start, end)}")]
    return finding("overread", message, lines, "copy the exact length with DataCopyPad", "warning")


@describes(FaultKind.DECLARED_SIZE)
def _declared_size(case: Case, number: int, end: int, limit: int) -> Finding:
    message = (
        f"an access to {case.launch.regions.name(number)} ends {end - limit:,} bytes past the size given to "
        "SetGlobalBuffer, though inside the memory"
    )
    return finding("declared-size", message, [case.here()], "give SetGlobalBuffer the true size, or none", "warning")


@describes(FaultKind.READ_ONLY)
def _read_only(case: Case, number: int) -> Finding:
    message = f"the kernel writes to {case.launch.regions.name(number)}, which is read-only"
    return finding("read-only", message, [case.here()], "write to an output, or pass a writable array")


@describes(FaultKind.MISALIGNED)
def _misaligned(case: Case, operand: int, address: int, alignment: int) -> Finding:
    message = f"{operand_name(operand)} starts at UB byte {address:,}, which is not a multiple of {alignment}"
    fix = f"keep offsets into local tensors to multiples of {alignment} bytes"
    return finding("misaligned", message, [case.here(), *case.there("the tensor")], fix)


@describes(FaultKind.OVERLAP)
def _overlap(case: Case, operand: int, dst_start: int, dst_end: int, start: int, end: int) -> Finding:
    written, read = byte_range(dst_start, dst_end), byte_range(start, end)
    message = f"the destination, UB bytes {written}, overlaps {operand_name(operand)}, bytes {read}"
    dst, src = machine.step.operands[0], machine.step.operands[operand]
    if dst.bits > src.bits:
        fix = "widen into another buffer: the results would overwrite lanes that are still to be read"
    elif dst.address == src.address and not dst.repeat_stride:
        fix = "a repeat may read an earlier one's result only as the second source of Add, Sub, Mul, Max or Min"
    else:
        fix = "use another buffer, or exactly the source's address and strides"
    return finding("operand-overlap", message, [case.here(), *case.owner(dst_start, "their buffer")], fix)


@describes(FaultKind.SHARED_MEMORY)
def _shared_memory(case: Case, start: int, end: int, repeats: int) -> Finding:
    message = f"this instruction does not work in place, and it both reads and writes UB bytes {byte_range(start, end)}"
    lines = [case.here(), *case.owner(start, "their buffer")]
    # The manual forbids it outright, though a single repeat cannot meet an earlier one's results.
    return finding("operand-overlap", message, lines, "use another buffer", "error" if repeats > 1 else "warning")


@describes(FaultKind.UNSET_TENSOR)
def _unset_tensor(case: Case, operand: int) -> Finding:
    fix = "call InitBuffer or SetGlobalBuffer before the tensor is used"
    return finding("unset-tensor", f"{operand_name(operand)} has no memory", [case.here()], fix)


@describes(FaultKind.UNDEFINED_USE)
def _undefined_use(case: Case, shade: int, as_address: int) -> Finding:
    origin, fix = undefined_origin(shade)
    message = "undefined bytes " + (
        "decide which memory an instruction uses" if as_address else "are read by scalar code"
    )
    return finding("uninitialized", message, [case.here(), *origin], fix)
