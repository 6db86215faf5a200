"""The search for races in global memory, after a launch. `engine.gm_races` prepares it and words its results."""

from toprope.chips import Pipe
from toprope.engine.core.containers import append, insert, look_up
from toprope.engine.core.state import MAX_SITES, PIPES, GmAccess, GmUse, Map, Table, site_in
from toprope.native.language import Pointer, Struct, address_of, array_at, at, free, native, size_of


class Link(Struct):
    access: int
    earlier: int  # the number of the next link, counted from 1


class Clash(Struct):
    """The first race between two lines."""

    earlier: int
    later: int
    cell: int
    count: int
    latest: int  # the last access that was counted


class Search(Struct):
    """Memory is cut into cells, so that each run of bytes covers whole ones."""

    accesses: Pointer[GmAccess]
    outlooks: Pointer[int]  # by outlook, block and pipe: the time up to which that pipe's work is known to be complete
    blocks: int
    runs: Pointer[int]  # in the order of issue, three words each: the access, its first cell, its end
    run_count: int
    histories: Pointer[int]  # by cell and GmUse: a list of the accesses since the last write, that one included
    links: Table
    clashes: Table
    clash_index: Map


@native
def _is_ordered(search: Search, earlier: GmAccess, later: GmAccess) -> bool:
    if earlier.block != later.block:
        known = (later.outlook * search.blocks + earlier.block) * PIPES + earlier.pipe
        return later.outlook > 0 and earlier.stamp <= search.outlooks[known]
    in_order = earlier.pipe == later.pipe == Pipe.S or earlier.automatic or later.automatic
    return earlier.stamp <= later.done[earlier.pipe] or in_order != 0


@native
def _note_clash(search: Search, earlier: int, later: int, cell: int) -> None:
    first, second = search.accesses[earlier], search.accesses[later]
    sites = site_in(first.stamp) * MAX_SITES + site_in(second.stamp)
    number = look_up(search.clash_index, sites, first.block == second.block)
    if number == 0:
        new = at(Clash, append(search.clashes, size_of(Clash)))
        new.earlier, new.later, new.cell, new.count, new.latest = earlier, later, cell, 0, -1
        number = search.clashes.count
        insert(search.clash_index, sites, first.block == second.block, number)
    clash = array_at(Clash, search.clashes.data)[number - 1]
    clash.count += clash.latest != later
    clash.latest = later


@native
def _check_history(search: Search, number: int, later: int, cell: int) -> None:
    while number:
        link = array_at(Link, search.links.data)[number - 1]
        if link.access != later and not _is_ordered(search, search.accesses[link.access], search.accesses[later]):
            _note_clash(search, link.access, later, cell)
        number = link.earlier


@native
def _extend_history(search: Search, place: int, index: int) -> None:
    number, access = search.histories[place], search.accesses[index]
    if number:
        last = array_at(Link, search.links.data)[number - 1]
        same_pipe = (
            search.accesses[last.access].block == access.block and search.accesses[last.access].pipe == access.pipe
        )
        if same_pipe or access.use == GmUse.WRITE:  # whatever follows the new access follows the old one too
            last.access = index
            return
    link = at(Link, append(search.links, size_of(Link)))
    link.access, link.earlier = index, number
    search.histories[place] = search.links.count


@native
def search_races(search: Search) -> int:
    for run in range(search.run_count):
        index = search.runs[3 * run]
        use = search.accesses[index].use
        for cell in range(search.runs[3 * run + 1], search.runs[3 * run + 2]):
            for other in range(3):
                if other != use or use == GmUse.WRITE:
                    _check_history(search, search.histories[3 * cell + other], index, cell)
            if use == GmUse.WRITE:
                search.histories[3 * cell + GmUse.READ] = search.histories[3 * cell + GmUse.ATOMIC] = 0
            _extend_history(search, 3 * cell + use, index)
    free(search.links.data)
    free(address_of(search.clash_index.slots))
    return 0
