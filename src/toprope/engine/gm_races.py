"""Races in global memory, within a core and between cores. They are decided after the launch, from its accesses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Pipe
from toprope.engine import intervals
from toprope.engine.core.gm_races import Clash, Search, search_races
from toprope.engine.core.state import GmAccess, GmUse
from toprope.engine.diagnosis import missing_order
from toprope.engine.machine import LIBRARY, machine, rows
from toprope.engine.regions import Regions
from toprope.engine.sites import site_at, site_in
from toprope.findings import Finding
from toprope.native.language import address_of, array_at, release, words_at

_VERBS = {GmUse.READ: "reads", GmUse.WRITE: "writes", GmUse.ATOMIC: "updates atomically"}


def find(regions: Regions, outlooks: NDArray[np.int64], *, auto_sync: bool) -> list[Finding]:
    accesses = rows(machine.gm_accesses, GmAccess)
    writes = accesses["use"] != GmUse.READ
    start, size, count, stride = (accesses[field] for field in ("start", "size", "count", "stride"))
    suspects = intervals.contested(start, start + (count - 1) * stride + size, writes)
    if not len(suspects):
        return []
    owner, first, end = intervals.expand(start[suspects], size[suspects], count[suspects], stride[suspects])
    kept = intervals.contested(first, end, writes[suspects[owner]])
    edges, cells = np.unique(np.stack([first[kept], end[kept]], axis=1).ravel(), return_inverse=True)
    runs = np.column_stack([suspects[owner[kept]], cells.reshape(-1, 2)])
    histories = np.zeros(len(GmUse) * len(edges), np.int64)
    search = Search(
        accesses=array_at(GmAccess, machine.gm_accesses.data),
        outlooks=words_at(outlooks.ctypes.data),
        blocks=outlooks.shape[1],
        runs=words_at(runs.ctypes.data),
        run_count=len(runs),
        histories=words_at(histories.ctypes.data),
    )
    LIBRARY.function(search_races)(address_of(search))
    findings = [_describe(regions, accesses, edges, clash, auto_sync) for clash in rows(search.clashes, Clash)]
    release(search.clashes.data)
    return findings


def _describe(
    regions: Regions, accesses: NDArray[Any], edges: NDArray[np.int64], clash: Any, auto_sync: bool
) -> Finding:
    earlier, later = accesses[clash["earlier"]], accesses[clash["later"]]
    place = regions.describe(later["region"], edges[clash["cell"]], edges[clash["cell"] + 1])
    lines = tuple(
        site_at(
            site_in(access["stamp"]),
            f"core {access['block']}, pipe {Pipe(access['pipe']).name} {_VERBS[access['use']]} them",
        )
        for access in (earlier, later)
    )
    if earlier["block"] == later["block"]:
        fix = missing_order(Pipe(earlier["pipe"]), Pipe(later["pipe"]), auto_sync=auto_sync)
        return Finding(
            "race", "error", f"nothing orders two accesses to {place}", lines, fix, count=int(clash["count"])
        )
    message = f"cores {earlier['block']} and {later['block']} both use {place}, and nothing orders them"
    fix = (
        "give each core its own bytes (a length rounded up to 32 bytes can reach a neighbour's), or put SyncAll between"
    )
    return Finding("cross-core-race", "error", message, lines, fix, count=int(clash["count"]))
