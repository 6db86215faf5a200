"""The global memory that a launch can reach, and what the launch leaves in it."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Pipe
from toprope.dtypes import int32, int64
from toprope.engine import intervals, memory
from toprope.engine.core.records import UNCACHED
from toprope.engine.core.state import LINE_BYTES, GmAccess, GmUse, Region, Spill, site_in
from toprope.engine.diagnosis import undefined_origin
from toprope.engine.machine import machine, rows
from toprope.engine.memory import Allocation, Role, Span, find_allocation
from toprope.engine.sites import site_at
from toprope.errors import UnsupportedError
from toprope.findings import Finding, Severity
from toprope.native.language import address_of, array_at, bytes_at, release

_WORKSPACE_NAME = re.compile(r"(?i:work|scratch)|(\b|_)(ws|tmp|temp)(\b|_|[A-Z])")


class Regions:
    def __init__(self, spans: Sequence[Span]) -> None:
        self._arguments = spans
        self.spans: list[Span] = []
        self.strays: set[int] = set()  # regions that stand for an address outside device memory
        self._allocations: list[Allocation | None] = []
        self._bitmaps: list[memory.Bytes | None] = []  # those that the engine was lent, kept alive
        self._reported: set[int] = set()
        self.constant_at: Callable[[int], Span | None] = lambda _: None  # finds a table that is part of the kernel

    def install(self) -> None:
        for span in self._arguments:
            self._add(span)

    def discover(self, address: int) -> int:
        """A region for an address that no argument holds. Outside device memory it is empty, so any access fails."""
        for number, span in enumerate(self.spans):
            if address == span.address + span.size:
                return number
        machine.replayable = 0
        allocation = find_allocation(address)
        if allocation:
            return self._add(
                Span(allocation.address, allocation.size, name=f"the allocation at {allocation.address:#x}")
            )
        if table := self.constant_at(address):
            return self._add(table)
        self.strays.add(len(self.spans))
        return self._add(Span(address, 0, name=f"address {address:#x}, which is not device memory"))

    def span_of(self, lease: int) -> Span | None:
        return self.spans[~lease & UNCACHED - 1] if lease < 0 else None

    def skews(self) -> NDArray[np.int64]:
        return rows(machine.regions, Region)["skew"]

    def name(self, number: int) -> str:
        return self.spans[number].name or f"argument {number}"

    def describe(self, number: int, start: int, end: int) -> str:
        base = self.spans[number].address
        return f"bytes {start - base:,} to {end - base - 1:,} of {self.name(number)}"

    def check_results(self, cores: int, *, may_skip_outputs: bool) -> list[Finding]:
        """What reached the outputs undefined, and what did not reach them at all."""
        findings = self._spilled()
        if not machine.stopped and not machine.damaged:
            findings += self._unwritten(cores, may_skip_outputs)
        return findings

    def release(self) -> None:
        """Hand undefined bytes on to later launches, except those that have been reported."""
        spilled = set(rows(machine.spills, Spill)["region"].tolist())
        for number, (span, allocation) in enumerate(zip(self.spans, self._allocations, strict=True)):
            if allocation and number in spilled:
                undefined = self._undefined(number, span.address, span.address + span.size)
                for start, end in undefined:
                    allocation.mark(start - allocation.address, end - start, defined=number in self._reported)
            if self._bitmaps[number] is None and number in spilled:
                release(address_of(self._native(number).undefined))
        for allocation in set(self._allocations):
            if allocation and allocation.undefined is not None and not allocation.undefined.any():
                allocation.undefined = None

    def _native(self, number: int) -> Region:
        return array_at(Region, machine.regions.data)[number]

    def _add(self, span: Span) -> int:
        number = len(self.spans)
        if number == machine.regions.capacity:
            raise UnsupportedError(f"a kernel that reaches more than {number:,} tensors is not modelled")
        allocation = find_allocation(span.address)
        bitmap = allocation.undefined if allocation else None
        region = Region(span.address, span.address + span.size, span.writable)
        region.skew = 0 if allocation else span.address % LINE_BYTES  # a host array counts as an aligned allocation
        if allocation and bitmap is not None:
            region.undefined, region.origin = bytes_at(bitmap.ctypes.data), allocation.address
        array_at(Region, machine.regions.data)[number] = region
        machine.regions.count += 1
        self.spans.append(span)
        self._allocations.append(allocation)
        self._bitmaps.append(bitmap)
        return number

    def _undefined(self, number: int, start: int, end: int) -> list[tuple[int, int]]:
        region = self._native(number)
        bitmap = memory.bytes_at(address_of(region.undefined), (region.end - region.origin + 7) // 8)
        return [
            (start + low, start + high) for low, high in memory.bit_runs(bitmap, start - region.origin, end - start)
        ]

    def _first_result(self, number: int) -> float:
        """From which spill on a region's undefined bytes count as results.

        A direct launch states no roles. A workspace shows by its name, or by the kernel reading such bytes back.
        """
        span = self.spans[number]
        if span.role is Role.WORKSPACE or (span.role is Role.UNKNOWN and _WORKSPACE_NAME.search(span.name)):
            return math.inf
        return self._native(number).reread if span.role is Role.UNKNOWN else 0

    def _spilled(self) -> list[Finding]:
        spills = rows(machine.spills, Spill)
        if not len(spills):
            return []
        region, firsts = spills["region"], np.array(list(map(self._first_result, range(len(self.spans)))))
        is_unknown = np.array([span.role is Role.UNKNOWN for span in self.spans])
        may_be_meant = is_unknown[region] & (spills["is_padding"] != 0)
        # Device memory remembers its undefined bytes, and whoever uses that padding later is told.
        is_remembered = may_be_meant & np.array([allocation is not None for allocation in self._allocations])[region]
        counted = (np.arange(len(spills)) >= firsts[region]) & ~is_remembered
        self._reported = set(np.unique(region[counted & ~may_be_meant]).tolist())
        kinds = (spills["site"] << 8 | spills["shade"]) << 1 | may_be_meant
        found = (
            self._describe_spills(spills[counted & (kinds == kind)], kind & 1) for kind in np.unique(kinds[counted])
        )
        return list(filter(None, found))

    def _describe_spills(self, spills: NDArray[Any], may_be_meant: bool) -> Finding | None:
        """None if all of them were overwritten later."""
        for number, start, end, site, shade, block, _ in map(np.void.item, spills):
            if left := self._undefined(number, start, end):
                origin, fix = undefined_origin(shade)
                message = f"{self.describe(number, *left[0])} get undefined values"
                if may_be_meant:
                    message += ", which is harmless only if they are padding"
                    fix = "copy the exact length with DataCopyPad"
                lines = (site_at(site, f"core {block} copies them out"), *origin)
                severity: Severity = "warning" if may_be_meant else "error"
                return Finding("uninitialized", severity, message, lines, fix, count=len(spills))
        return None

    def _follows_indices(self, accesses: NDArray[Any]) -> bool:
        """Whether indices or lengths in an input may have decided what is written, as in a scatter."""
        indices = [
            number for number, span in enumerate(self.spans) if span.role is Role.INPUT and span.dtype in (int32, int64)
        ]
        reads = accesses[np.isin(accesses["region"], indices)]
        return bool(len(reads) and (machine.steered or (reads["pipe"] == Pipe.S).any()))

    def _unwritten(self, cores: int, may_skip_outputs: bool) -> list[Finding]:
        findings = []
        accesses = rows(machine.gm_accesses, GmAccess)
        writes = accesses[accesses["use"] != GmUse.READ]
        outputs = [number for number, span in enumerate(self.spans) if span.role is Role.OUTPUT and span.size]
        for number in outputs:
            span = self.spans[number]
            own = writes[writes["region"] == number]
            start, end = intervals.union(*intervals.expand(own["start"], own["size"], own["count"], own["stride"])[1:])
            gaps = (
                np.column_stack([np.append(span.address, end), np.append(start, span.address + span.size)])
                - span.address
            )
            gaps = gaps[gaps[:, 0] < gaps[:, 1]] * 8 // span.dtype.bits
            if len(gaps):
                listed = ", ".join(f"{first:,} to {max(first, stop - 1):,}" for first, stop in gaps[:3].tolist())
                more = f" and {len(gaps) - 3:,} more ranges" if len(gaps) > 3 else ""
                message = f"elements {listed}{more} of output {self.name(number)} are never written"
                lines = tuple(site_at(site, "the output is written here") for site in _write_sites(own))
                fix = (
                    f"check that the tiling's division keeps its remainder, over all {cores} cores and their last tiles"
                )
                # An attribute often switches one of several outputs off, which a C++ definition cannot declare.
                is_left_out = may_skip_outputs and not len(own) and np.isin(writes["region"], outputs).any()
                severity: Severity = "warning" if is_left_out or self._follows_indices(accesses) else "error"
                findings.append(Finding("unwritten-output", severity, message, lines, fix))
        return findings


def _write_sites(writes: NDArray[Any]) -> list[int]:
    return sorted({site_in(stamp) for stamp in writes["stamp"].tolist()})[:3]
