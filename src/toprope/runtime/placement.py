"""Turns a chain of launches into a plan: drops needless copies, finds lifetimes and gives each tensor its place."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from toprope.engine.memory import Role, Span
from toprope.errors import UnsupportedError
from toprope.runtime import planner
from toprope.runtime.definitions import Prepared
from toprope.runtime.inference import Constant
from toprope.runtime.planner import Buffer, Layout
from toprope.runtime.plans import Plan, Report, Slot, Step
from toprope.runtime.tensors import Storage, Tensor

_SLOT_BYTES, _SLOT_SLACK = 512, 32

Places = dict[Storage, tuple[int, int]]  # the base of each storage, and where the storage starts from it


class Use(NamedTuple):
    """One argument of a launch. The span's address counts from the start of the storage."""

    storage: Storage
    span: Span

    @classmethod
    def of(cls, tensor: Tensor, role: Role, name: str) -> "Use":
        span = tensor.span(role, name)
        return cls(tensor.storage, span._replace(address=span.address - tensor.storage.address))


class Link(NamedTuple):
    """One launch of a chain."""

    name: str
    prepared: Prepared
    uses: list[Use]
    is_dense_copy: bool = False  # of its first argument to its second


@dataclass
class Chain:
    name: str
    links: list[Link] = field(default_factory=list)
    intermediates: dict[Storage, str] = field(default_factory=dict)  # with a name for drawings, or ""
    reports: list[Report] = field(default_factory=list)
    aicpu_bytes: int = 0


def slot_size(size: int) -> int:
    """The bytes that CANN sets aside for a buffer."""
    return _round_up(size + _SLOT_SLACK)


def _round_up(size: int) -> int:
    return -(-size // _SLOT_BYTES) * _SLOT_BYTES


def make_plan(chain: Chain, slots: Sequence[Slot], strategy: str, *, composite: bool, unrepeatable: str) -> Plan:
    places = {slot.tensor.storage: (base, -slot.tensor.offset_bytes) for base, slot in enumerate(slots) if slot.tensor}
    intermediates = {storage: name for storage, name in chain.intermediates.items() if storage not in places}
    if any(report.storage in intermediates for report in chain.reports):
        raise UnsupportedError(f"{chain.name} computes further with a data-dependent output, which is not modelled")
    links, direct = _without_final_copies(chain.links, intermediates)
    used = dict.fromkeys(use.storage for use in _uses(links))
    captured = tuple(storage for storage in used if storage not in intermediates and storage not in places)
    if slots and not all(isinstance(storage, Constant) for storage in captured):
        unrepeatable = "it uses a tensor that is neither an argument nor in the workspace"
    places |= {storage: (base, 0) for base, storage in enumerate(captured, len(slots))}
    touched = _touched(links, places, slots)

    buffers = _lifetimes(links, intermediates)
    if composite:
        layout = planner.place([buffer._replace(size=slot_size(buffer.size)) for buffer in buffers.values()], strategy)
    else:
        layout = _scratch_then_copies(buffers, links)
    offsets = dict(zip(buffers, layout.offsets, strict=True))
    places |= {storage: (len(slots) + len(captured), offsets.get(storage, 0)) for storage in intermediates}
    fresh: list[list[tuple[int, int]]] = [[] for _ in links]
    for storage, buffer in buffers.items():
        fresh[buffer.lower].append((offsets[storage], buffer.size))

    return Plan(
        name=chain.name,
        steps=tuple(_step(link, places, born) for link, born in zip(links, fresh, strict=True)),
        workspace_size=layout.peak + chain.aicpu_bytes,
        layout=layout,
        offsets=offsets,
        slots=tuple(slots),
        captured=captured,
        touched=touched,
        direct=tuple(places[storage][0] for storage in direct),
        composite=composite,
        unrepeatable=unrepeatable,
        reports=tuple(chain.reports),
    )


def _uses(links: Sequence[Link]) -> Iterator[Use]:
    return (use for link in links for use in link.uses)


def _step(link: Link, places: Places, fresh: list[tuple[int, int]]) -> Step:
    operands = ((places[storage][0], places[storage][1] + span.address) for storage, span in link.uses)
    return Step(link.name, link.prepared, tuple(operands), tuple(fresh))


def _without_final_copies(links: list[Link], intermediates: Mapping[Storage, str]) -> tuple[list[Link], list[Storage]]:
    """Let kernels write straight into the outputs that their results would be copied to, whole. Also lists those."""
    spans: dict[Storage, list[Span]] = {}
    for storage, span in _uses(links):
        spans.setdefault(storage, []).append(span)
    targets: dict[Storage, Use] = {}

    def is_needless(copy: Link) -> bool:
        (source, read), (destination, _) = copy.uses
        first, *later = spans[source]
        is_result = source in intermediates and source not in targets and first is not read
        is_whole = read.address == 0 and all(span.address + span.size <= read.size for span in spans[source])
        is_final = spans[source][-1] is read or all(span.role == Role.INPUT for span in later)
        return is_result and is_whole and is_final and destination not in intermediates and len(spans[destination]) == 1

    def redirected(use: Use) -> Use:
        if target := targets.get(use.storage):
            return Use(target.storage, use.span._replace(address=use.span.address + target.span.address))
        return use

    kept = []
    for link in links:
        if link.is_dense_copy and is_needless(link):
            targets[link.uses[0].storage] = link.uses[1]
        else:
            kept.append(link)
    direct = [target.storage for target in targets.values()]
    return [link._replace(uses=list(map(redirected, link.uses))) for link in kept], direct


def _touched(links: Sequence[Link], places: Places, slots: Sequence[Slot]) -> dict[int, Span]:
    """For each base outside the workspace, one span that covers all its uses."""
    touched: dict[int, Span] = {}
    for storage, span in _uses(links):
        if storage in places and span.size:
            base, shift = places[storage]
            known = touched.get(base, span._replace(address=span.address + shift))
            first = min(known.address, span.address + shift)
            end = max(known.address + known.size, span.address + shift + span.size)
            touched[base] = known._replace(address=first, size=end - first, role=max(known.role, span.role))
    for base, (name, tensor, _) in enumerate(slots):
        if tensor and base in touched:
            # Views with gaps can interleave, so their spans say nothing of whether they clash.
            role = touched[base].role if tensor.is_contiguous else Role.UNKNOWN
            touched[base] = touched[base]._replace(name=name, role=role)
    return touched


def _lifetimes(links: Sequence[Link], intermediates: Mapping[Storage, str]) -> dict[Storage, Buffer]:
    """The buffers in CANN's visiting order: kernel by kernel, and its scratch before its outputs."""
    buffers: dict[Storage, Buffer] = {}
    for time, link in enumerate(links):
        for storage, span in sorted(link.uses, key=lambda use: use.span.role != Role.WORKSPACE):
            if storage in intermediates and span.size:
                name, lower, _, size = buffers.get(storage) or (intermediates[storage] or link.name, time, time, 0)
                buffers[storage] = Buffer(name, lower, time + 1, max(size, span.address + span.size))
    return buffers


def _scratch_then_copies(buffers: Mapping[Storage, Buffer], links: Sequence[Link]) -> Layout:
    """The layout of a single kernel: exactly what its tiling asked for, then room for the dense copies."""
    scratch = {use.storage for use in _uses(links) if use.span.role == Role.WORKSPACE}
    offsets, end = {}, 0
    for storage in sorted(buffers, key=lambda storage: storage not in scratch):
        offsets[storage] = _round_up(end)
        end = offsets[storage] + buffers[storage].size
    return Layout(tuple(buffers.values()), tuple(offsets[storage] for storage in buffers))
