"""A fault that is being described, and what all wordings share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from toprope.engine.core.faults import FaultKind
from toprope.engine.core.state import MAX_EXTENTS, BufferState, Extent, Fault, Queue
from toprope.engine.sites import site_at
from toprope.findings import Finding, Severity, Site

if TYPE_CHECKING:
    from toprope.engine.launch import Launch


@dataclass
class Case:
    """A fault that is being described."""

    launch: "Launch"
    fault: Fault

    def here(self, note: str = "") -> Site:
        return site_at(self.fault.site, f"core {self.launch.core.block}" + (f", {note}" if note else ""))

    def there(self, note: str) -> list[Site]:
        return [site_at(self.fault.other_site, note)] if self.fault.other_site else []

    def extents(self) -> list[Extent]:
        core = self.launch.core
        return [core.extents[index % MAX_EXTENTS] for index in range(core.extent_count)[-MAX_EXTENTS:]]

    def owner(self, address: int, note: str) -> list[Site]:
        """The line that placed the buffer which holds a byte of UB."""
        holders = [extent for extent in self.extents() if extent.start <= address < extent.end]
        return [
            site_at(extent.site, f"{note}, UB bytes {byte_range(extent.start, extent.end)}") for extent in holders[-1:]
        ]

    def queue_at(self, address: int) -> Queue | None:
        """The queue whose buffer holds a byte of UB."""
        core = self.launch.core
        buffers = (core.buffers[index] for index in range(core.buffer_count))
        holders = (one for one in buffers if one.state != BufferState.UNUSED and one.start <= address < one.end)
        return next((core.queues[holder.queue] for holder in holders), None)

    def buffers_of(self, queue_number: int) -> list[Site]:
        core, states = (
            self.launch.core,
            {BufferState.IDLE: "idle", BufferState.HELD: "held", BufferState.QUEUED: "queued"},
        )
        queue = core.queues[queue_number]
        buffers = (core.buffers[queue.buffers[place]] for place in range(queue.count))
        notes = (
            (buffer.site, f"a buffer has been {states[BufferState(buffer.state)]} since here") for buffer in buffers
        )
        return [site_at(site, note) for site, note in dict.fromkeys(notes) if site != queue.site]

    def stop(self) -> None:
        self.launch.stop()


_DESCRIBERS: dict[int, Callable[..., Finding]] = {}


def describe(launch: "Launch", fault: Fault) -> Finding:
    describer = _DESCRIBERS[fault.kind]
    details = [fault.details[index] for index in range(describer.__code__.co_argcount - 1)]
    return describer(Case(launch, fault), *details)


def describes(kind: FaultKind) -> Callable[[Callable[..., Finding]], None]:
    return lambda describer: _DESCRIBERS.__setitem__(kind, describer)


def finding(code: str, message: str, lines: Iterable[Site], fix: str, severity: Severity = "error") -> Finding:
    return Finding(code, severity, message, tuple(lines), fix)


def byte_range(start: int, end: int) -> str:
    return f"{start:,} to {end - 1:,}"


def operand_name(index: int) -> str:
    return "the destination" if index == 0 else f"source {index}"
