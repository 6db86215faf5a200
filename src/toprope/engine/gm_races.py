"""Races in global memory, within a core and between cores. They are decided after the launch, from its accesses."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Pipe
from toprope.engine import intervals, scalar_cache
from toprope.engine.core.gm_races import Clash, Search, search_races
from toprope.engine.core.state import LINE_BYTES, Flush, GmAccess, GmUse, site_in
from toprope.engine.diagnosis import missing_order, race_severity
from toprope.engine.machine import LIBRARY, machine, rows
from toprope.engine.sites import site_at
from toprope.findings import Finding, Site
from toprope.native.language import address_of, array_at, release, words_at

if TYPE_CHECKING:
    from toprope.engine.launch import Launch

_VERBS = {GmUse.READ: "reads", GmUse.WRITE: "writes", GmUse.ATOMIC: "atomically updates"}


class _Race(NamedTuple):
    earlier: Any  # two GmAccess rows
    later: Any
    start: int
    end: int
    times: int

    @property
    def lines(self) -> frozenset[int]:
        return frozenset(site_in(access["stamp"]) for access in self[:2])


def find(launch: "Launch") -> list[Finding]:
    accesses = _without_signals(launch, rows(machine.gm_accesses, GmAccess))
    races = list(_search(launch, accesses))
    findings, plain = [_describe(launch, race) for race in races], {race.lines for race in races}
    shared = _near_cached(accesses, launch)
    if len(shared):
        stretched = scalar_cache.stretch(shared, rows(machine.flushes, Flush), launch.regions.skews())
        # A read of the very bytes says more than the write-back of their line, so it comes last and stays.
        found = sorted(_search(launch, stretched), key=lambda race: -max(race.earlier["cached"], race.later["cached"]))
        stale = {race.lines: race for race in found if race.earlier["cached"] or race.later["cached"]}
        findings += [_describe_cached(launch, race) for lines, race in stale.items() if lines not in plain]
    return findings


def _ends(accesses: NDArray[Any]) -> intervals.Words:
    return accesses["start"] + (accesses["count"] - 1) * accesses["stride"] + accesses["size"]  # type: ignore[no-any-return]


def _without_signals(launch: "Launch", accesses: NDArray[Any]) -> NDArray[Any]:
    """Polls race by design, and so do cores that each clear the workspace of a software barrier."""
    if not launch.polling.flags and not launch.cross_core.workspaces:
        return accesses
    start, end, sites = accesses["start"], _ends(accesses), site_in(accesses["stamp"])  # type: ignore[arg-type]
    signals = intervals.touching(start, end, launch.cross_core.workspaces.items()) & (accesses["use"] == GmUse.WRITE)
    for site in {site for site, _, _ in launch.polling.flags}:
        flags = [(first, last) for own, first, last in launch.polling.flags if own == site]
        signals |= (sites == site) & (accesses["use"] == GmUse.READ) & intervals.touching(start, end, flags)
    return accesses[~signals]  # type: ignore[no-any-return]


def _near_cached(accesses: NDArray[Any], launch: "Launch") -> NDArray[Any]:
    """The accesses that share lines with a write, unless they all go through one core's cache, or through none."""
    cached = accesses["cached"]
    if not cached.any():
        return accesses[:0]
    start, end, skews = accesses["start"], _ends(accesses), launch.regions.skews()[accesses["region"]]
    start, end = start - cached * ((start - skews) % LINE_BYTES), end + cached * ((skews - end) % LINE_BYTES)
    caches = np.where(cached, accesses["block"], -1)
    return accesses[intervals.contested(start, end, accesses["use"] != GmUse.READ, caches)]


def _search(launch: "Launch", accesses: NDArray[Any]) -> Iterator[_Race]:
    writes = accesses["use"] != GmUse.READ
    start, size, count, stride = (accesses[field] for field in ("start", "size", "count", "stride"))
    suspects = intervals.contested(start, _ends(accesses), writes)
    if not len(suspects):
        return
    owner, first, end = intervals.expand(start[suspects], size[suspects], count[suspects], stride[suspects])
    kept = intervals.contested(first, end, writes[suspects[owner]])
    edges, cells = np.unique(np.stack([first[kept], end[kept]], axis=1).ravel(), return_inverse=True)
    runs = np.column_stack([suspects[owner[kept]], cells.reshape(-1, 2)])
    histories, outlooks = np.zeros(len(GmUse) * len(edges), np.int64), launch.cross_core.outlooks()
    search = Search(
        accesses=array_at(GmAccess, accesses.ctypes.data),
        outlooks=words_at(outlooks.ctypes.data),
        blocks=outlooks.shape[1],
        runs=words_at(runs.ctypes.data),
        run_count=len(runs),
        histories=words_at(histories.ctypes.data),
    )
    LIBRARY.function(search_races)(address_of(search))
    clashes = rows(search.clashes, Clash).tolist()
    release(search.clashes.data)
    for earlier, later, cell, times, _ in clashes:
        pair = accesses[[earlier, later]]
        is_dense = (pair["count"] == 1).all()
        shared = (pair["start"].max(), _ends(pair).min()) if is_dense else edges[cell : cell + 2]
        yield _Race(pair[0], pair[1], int(shared[0]), int(shared[1]), times)


def _line(access: Any) -> Site:
    deed = (
        "stores into their cache line"
        if access["cached"] == scalar_cache.WRITE_BACK
        else f"{_VERBS[access['use']]} them"
    )
    return site_at(site_in(int(access["stamp"])), f"core {access['block']}, pipe {Pipe(access['pipe']).name} {deed}")


def _describe(launch: "Launch", race: _Race) -> Finding:
    earlier, later = race.earlier, race.later
    place, lines = launch.regions.describe(later["region"], race.start, race.end), (_line(earlier), _line(later))
    if earlier["block"] == later["block"]:
        fix = missing_order(Pipe(earlier["pipe"]), Pipe(later["pipe"]), auto_sync=launch.auto_sync)
        severity = race_severity(Pipe(earlier["pipe"]), earlier["use"] != GmUse.READ)
        return Finding("race", severity, f"nothing orders two accesses to {place}", lines, fix, count=race.times)
    message = f"cores {earlier['block']} and {later['block']} both use {place}, and nothing orders them"
    fix = "put SyncAll between them"
    if GmUse.READ not in (earlier["use"], later["use"]):
        fix = f"give each core its own bytes (a length rounded up to 32 bytes can reach a neighbour's), or {fix}"
    return Finding("cross-core-race", "error", message, lines, fix, count=race.times)


def _describe_cached(launch: "Launch", race: _Race) -> Finding:
    earlier, later = race.earlier, race.later
    place = launch.regions.describe(later["region"], race.start, race.end)
    if scalar_cache.WRITE_BACK in (earlier["cached"], later["cached"]) or GmUse.READ not in (
        earlier["use"],
        later["use"],
    ):
        message = f"a scalar store writes back its whole cache line, which can undo the write of {place}"
        fix = f"keep the two writes in different {LINE_BYTES}-byte lines, or write both with DataCopyPad"
    elif earlier["cached"] and earlier["use"] == GmUse.WRITE and earlier["stamp"] > later["stamp"]:
        message = f"a scalar store to {place} can still be in the data cache of core {earlier['block']} when it is read"
        fix = "call DataCacheCleanAndInvalid after the store, before any barrier"
    else:
        message = f"a scalar read of {place} can find an older copy in the data cache of core {later['block']}"
        fix = "call DataCacheCleanAndInvalid just before the read"
    return Finding("scalar-cache", "error", message, (_line(earlier), _line(later)), fix, count=race.times)
