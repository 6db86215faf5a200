"""A block that polls global memory lets the others run, and a flag that it sees orders it after the writer."""

import bisect
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from toprope.chips import Pipe
from toprope.engine import intervals
from toprope.engine.core.polling import MAX_POLLED_BYTES, redo, undo_unordered
from toprope.engine.core.state import TICK, Flush, GmAccess, GmUse, Region, Undo, site_in
from toprope.engine.cross_core import Signal
from toprope.engine.machine import call, machine, rows
from toprope.engine.memory import bytes_at
from toprope.engine.sites import site_at
from toprope.native.language import size_of

if TYPE_CHECKING:
    from toprope.engine.launch import Launch

# A loop that reads one value a million times may yet end. After so many instructions it counts as endless.
ENDLESS_INSTRUCTIONS = 1 << 21


class Polling:
    def __init__(self, launch: "Launch") -> None:
        self._launch = launch
        self._endless: set[int] = set()  # places at which some block has polled in vain
        self.flags: set[tuple[int, int, int]] = set()  # the site, start and end of reads that proved to be polls

    def pause(self) -> int:
        """The running block has gone through many equal rounds."""
        launch, watch, site = self._launch, self._launch.core.watch, machine.site
        reads = rows(machine.gm_accesses, GmAccess)[watch.first_access :]
        reads = reads[(reads["use"] == GmUse.READ) & (reads["size"] * reads["count"] <= MAX_POLLED_BYTES)]
        owner, start, end = intervals.expand(reads["start"], reads["size"], reads["count"], reads["stride"])
        runs = np.column_stack([reads["region"][owner], start, end]).tolist()
        if not runs or self._see_flags(reads, runs):
            return 0
        if watch.equal_rounds * (machine.now - watch.started) >= ENDLESS_INSTRUCTIONS * TICK:
            self._endless.add(site)

        def contents() -> list[bytes]:
            return [bytes_at(start, end - start).tobytes() for _, start, end in runs]

        before, awaits = contents(), f"a change in {launch.regions.describe(*runs[0])}"
        launch.wait_until(lambda: contents() != before, awaits, patient=site in self._endless)
        self._see_flags(reads, runs)
        return 0

    def _see_flags(self, reads: NDArray[Any], runs: list[list[int]]) -> bool:
        for region, start, end in runs:
            call(undo_unordered, machine.regions.data + region * size_of(Region), start, end)
        undos, number, writes = rows(machine.undos, Undo), machine.undone, {}
        while number:
            writes[int(undos["access"][number - 1])] = int(undos["line"][number - 1])
            number = undos["undone_before"][number - 1]
        call(redo)
        if not writes:
            return False
        accesses = rows(machine.gm_accesses, GmAccess)
        self._launch.cross_core.acquire([self._signal(accesses[index], line) for index, line in writes.items()])
        ends = reads["start"] + (reads["count"] - 1) * reads["stride"] + reads["size"]
        self.flags.update(
            zip(map(site_in, reads["stamp"].tolist()), reads["start"].tolist(), ends.tolist(), strict=True)
        )
        watch = self._launch.core.watch
        for read in reads[reads["cached"] != 0]:
            if not self._flush_after(read["block"], watch.started):
                message = "a flag is polled through the scalar data cache, which can keep its old value for ever"
                line = site_at(site_in(read["stamp"]), f"core {read['block']} polls")
                self._launch.report("scalar-cache", message, line, fix="call DataCacheCleanAndInvalid in the loop")
        watch.rounds = watch.equal_rounds = 0
        return True

    def _signal(self, write: Any, line: int) -> Signal:
        news = self._launch.cross_core.outlook(write["outlook"]).copy()
        block, stamp = write["block"], write["stamp"]
        if write["cached"]:
            stamp = self._flush_after(block, stamp, line) or self._report_unflushed(write)
        news[block] = write["done"]
        news[block, Pipe.S] = news[block, write["pipe"]] = stamp
        return Signal(news, write["entry"])

    def _flush_after(self, block: int, time: int, line: int | None = None) -> int:
        """The stamp of a block's next flush, of this line or of any, or 0."""
        flushes = rows(machine.flushes, Flush)
        later = flushes[bisect.bisect(flushes["stamp"], time) :]
        stamps = (stamp for owner, flushed, stamp in later if owner == block and (line is None or flushed in (0, line)))
        return int(next(stamps, 0))

    def _report_unflushed(self, write: Any) -> int:
        message = "a flag that another core polls stays in its writer's scalar data cache"
        line = site_at(site_in(write["stamp"]), f"core {write['block']} sets it")
        self._launch.report("scalar-cache", message, line, fix="call DataCacheCleanAndInvalid after the store")
        return int(write["stamp"])
