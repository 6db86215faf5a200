"""Correct kernels in the oracle's notation, their mutants, and a way to run either on toprope."""

import contextlib
from dataclasses import replace
from itertools import permutations

import numpy as np
from checker.oracle import PIPES, At, Do, Program

import toprope
from toprope import asc
from toprope.asc import TPosition
from toprope.engine.memory import Role, Span


def access(kind):
    def make(length, *places):
        return [Do(kind, tuple(At(place) if isinstance(place, str) else At(*place) for place in places), length)]

    return make


def sync(kind):
    return lambda *details: [Do(kind, details=details)]


load, load_exact, store, store_exact, add_to, compute, total, read, write, flush = map(
    access, ["load", "load_exact", "store", "store_exact", "add_to", "compute", "sum", "read", "write", "flush"]
)
set_, wait, barrier, sync_all, cross_set, cross_wait, ib_set, ib_wait, alloc, enque, deque, free = map(
    sync,
    "set wait barrier sync_all cross_set cross_wait ib_set ib_wait alloc enque deque free".split(),  # noqa: SIM905
)


def hand(source, target, number=0):
    return set_(source, target, number) + wait(source, target, number)


def joined(parts):
    return [instruction for part in parts for instruction in part]


def queued(buffers, auto_sync):
    def tile(start):
        fetch = alloc("in", "a") + load(32, "a", ("x", start)) + enque("in", "a")
        work = deque("in", "a") + alloc("out", "b") + compute(32, "b", "a") + barrier("V") + compute(32, "b", "b", "a")
        put = deque("out", "b") + store(32, ("y", start), "b") + free("out", "b")
        return fetch + work + enque("out", "b") + free("in", "a") + put

    queues = {"in": (buffers, 32), "out": (buffers, 32)}
    return Program([joined(map(tile, (0, 32, 64)))], {"x": 96, "y": 96}, queues=queues, auto_sync=auto_sync)


def bound_queue():
    def tile(start):
        fetch = alloc("through", "a") + load(16, "a", ("x", start)) + enque("through", "a")
        return fetch + deque("through", "a") + store(16, ("y", start), "a") + free("through", "a")

    return Program([joined(map(tile, (0, 16, 32)))], {"x": 48, "y": 48}, queues={"through": (2, 16)})


def ping_pong():
    def tile(index):
        side, own = index % 2, ("a", index % 2 * 16)
        fetch = wait("MTE3", "MTE2", side) + load(16, own, ("x", 16 * index)) + hand("MTE2", "V", side)
        put = hand("V", "MTE3", side) + store(16, ("y", 16 * index), own) + set_("MTE3", "MTE2", side)
        return fetch + compute(16, own, own) + put

    prime, drain = ([call("MTE3", "MTE2", side) for side in (0, 1)] for call in (set_, wait))
    return Program([joined([*prime, *map(tile, range(4)), *drain])], {"x": 64, "y": 64}, {"a": 32})


def barriers():
    def tile(start):
        steps = load(24, "a", ("x", start)), compute(24, "b", "a"), store(24, ("y", start), "b")
        return joined(step + barrier("ALL") for step in steps)

    return Program([tile(0) + tile(24)], {"x": 56, "y": 48}, {"a": 32, "b": 32})


def padded_sum():
    clear = compute(32, "a") + hand("V", "MTE2") + load_exact(20, "a", "x") + hand("MTE2", "V")
    reduce = total(20, "b", "a") + barrier("V") + total(16, ("b", 1), "a") + hand("V", "MTE3")
    return Program([clear + reduce + store_exact(2, "y", "b")], {"x": 20, "y": 2}, {"a": 32, "b": 8})


def ragged_cores():
    def core(start):
        fetch = load_exact(13, "a", ("x", start)) + hand("MTE2", "V")
        return fetch + compute(16, "a", "a") + hand("V", "MTE3") + store_exact(13, ("y", start), "a")

    return Program([core(13 * index) for index in range(3)], {"x": 39, "y": 39}, {"a": 24})


def scalar_steps():
    fetch = load(16, "a", "x") + hand("MTE2", "S") + read(1, ("a", 3)) + write(1, ("a", 4)) + hand("S", "V")
    work = compute(16, "b", "a") + hand("V", "S") + read(1, ("b", 9)) + write(1, "b") + hand("S", "MTE3")
    return Program([fetch + work + store(16, "y", "b")], {"x": 16, "y": 16}, {"a": 24, "b": 24})


def round_trip():
    out = (
        load(16, "a", "x") + barrier("MTE2") + load(8, ("a", 8), ("x", 16)) + hand("MTE2", "MTE3") + store(16, "w", "a")
    )
    back = hand("MTE3", "MTE2") + load(16, "b", "w") + hand("MTE2", "MTE3", 1) + store(16, "y", "b")
    return Program([out + back + barrier("MTE3") + store(8, "y", "a")], {"x": 24, "y": 16, "w": 24}, {"a": 16, "b": 16})


def exchange(meet):
    def core(own):
        share = compute(8, "a") + hand("V", "MTE3") + store(8, ("w", 8 * own), "a")
        gather = load(24, "b", "w") + hand("MTE2", "V") + total(24, "c", "b") + hand("V", "MTE3")
        return share + meet + gather + store_exact(1, ("y", own), "c")

    return Program(list(map(core, range(3))), {"x": 8, "y": 3, "w": 32}, {"a": 8, "b": 32, "c": 8})


def relay():
    def core(own):
        fetch = (ib_wait(own - 1, 0) if own else []) + load(16, "a", ("y", 16 * own - 16) if own else "x")
        return fetch + hand("MTE2", "MTE3") + store(16, ("y", 16 * own), "a") + ib_set(own, 0)

    return Program(list(map(core, range(3))), {"x": 16, "y": 48}, {"a": 16})


def atomic_sum():
    def core(own):
        clear = [] if own else compute(16, "b") + hand("V", "MTE3") + store(16, "y", "b")
        return clear + load(16, "a", ("x", 16 * own)) + sync_all() + add_to(16, "y", "a")

    return Program(list(map(core, range(3))), {"x": 48, "y": 16}, {"a": 16, "b": 16})


def scalar_exchange():
    def core(own):
        mine, other = ("w", 16 * own), ("w", 16 - 16 * own)
        swap = (
            read(1, other)
            + sync_all()
            + write(1, mine)
            + flush(1, mine)
            + sync_all()
            + flush(1, other)
            + read(1, other)
        )
        return swap + compute(8, "a") + hand("V", "MTE3") + store(8, ("y", 8 * own), "a")

    return Program([core(0), core(1)], {"x": 8, "y": 16, "w": 32}, {"a": 8})


PROGRAMS = {
    "single buffer": queued(1, auto_sync=False),
    "double buffer with auto-sync": queued(2, auto_sync=True),
    "bound queue": bound_queue(),
    "ping-pong flags": ping_pong(),
    "barriers": barriers(),
    "padded sum": padded_sum(),
    "ragged cores": ragged_cores(),
    "scalar steps": scalar_steps(),
    "round trip": round_trip(),
    "SyncAll": exchange(sync_all()),
    "cross-core flag": exchange(cross_set("MTE3", 2) + cross_wait(2)),
    "relay": relay(),
    "atomic sum": atomic_sum(),
    "scalar exchange": scalar_exchange(),
}


def _alterations(do):
    """What may stand in an instruction's place."""
    if do.kind != "alloc" and (not do.places or do.kind == "flush"):
        yield []
    if do.kind in ("set", "wait"):
        source, target, number = do.details
        yield from ([do._replace(details=other)] for other in ((target, source, number), (source, target, number ^ 1)))
    if do.kind in ("barrier", "cross_set"):
        others = (pipe for pipe in ("V", "MTE2", "MTE3") if pipe != do.details[0])
        yield from ([do._replace(details=(pipe, *do.details[1:]))] for pipe in others)
    if do.places and do.kind not in ("read", "write", "flush"):
        yield from ([do._replace(length=do.length + step)] for step in (-8, -1, 1, 8) if do.length + step > 0)
    for index, (name, offset) in enumerate(do.places):
        for step in (-8, 1, 8):
            yield [do._replace(places=(*do.places[:index], At(name, offset + step), *do.places[index + 1 :]))]


def _without_pairs(code):
    """The code without one hand-over at a time, and with each flag pair moved to other pipes."""
    for first, do in enumerate(code):
        if closing := {"set": "wait", "enque": "deque"}.get(do.kind):
            last = code.index(do._replace(kind=closing), first)
            yield first, code[:first] + code[first + 1 : last] + code[last + 1 :]
            for source, target in permutations(PIPES, 2) if closing == "wait" else ():
                if (source == do.details[0]) != (target == do.details[1]):
                    moved = source, target, 5
                    yield first, code[:first] + set_(*moved) + code[first + 1 : last] + wait(*moved) + code[last + 1 :]


def mutants(program):
    """Each program that differs in one synchronisation, length or offset, with a note of what changed."""
    for core, code in enumerate(program.cores):
        singles = ((at, code[:at] + new + code[at + 1 :]) for at, do in enumerate(code) for new in _alterations(do))
        for at, changed in (*singles, *_without_pairs(code)):
            cores = [*program.cores[:core], changed, *program.cores[core + 1 :]]
            yield f"core {core} at {at}: {code[at]} -> {changed[at : at + 1]}", replace(program, cores=cores)
    for kinds in ({"sync_all"}, {"cross_set", "cross_wait"}, {"ib_set", "ib_wait"}):
        if (cores := [[do for do in code if do.kind not in kinds] for code in program.cores]) != program.cores:
            yield f"no {kinds} on any core", replace(program, cores=cores)


_POSITIONS = {"in": (TPosition.GM, TPosition.VECIN), "out": (TPosition.VECOUT, TPosition.GM)}


def _interpret(program, addresses):
    pipe, tensors, queues = asc.TPipe(), {}, {}
    for name, address in addresses.items():
        tensors[name] = asc.GlobalTensor()
        tensors[name].set_global_buffer(address)
    for name, size in {**program.buffers, "mail room": 8}.items():
        pipe.init_buffer(buffer := asc.TBuf(), 4 * size)
        tensors[name] = buffer.get(asc.float32)
    for name, (count, size) in program.queues.items():
        queues[name] = asc.TQueBind(*_POSITIONS.get(name, (TPosition.VECIN, TPosition.VECOUT)), count)
        pipe.init_buffer(queues[name], count, 4 * size)
    for kind, places, length, details in program.cores[asc.get_block_idx()]:
        operands, exact = [tensors[name][offset:] for name, offset in places], asc.DataCopyExtParams(1, 4 * length)
        match kind, details:
            case "load" | "store", _:
                asc.data_copy(*operands, length)
            case "load_exact", _:
                asc.data_copy_pad(*operands, exact, asc.DataCopyPadExtParams(asc.float32, False, 0, -length % 8))
            case "store_exact", _:
                asc.data_copy_pad(*operands, exact)
            case "add_to", _:
                asc.set_atomic_add(asc.float32)
                asc.data_copy(*operands, length)
                asc.set_atomic_none()
            case "compute", _:
                (asc.duplicate, asc.adds, asc.add)[len(operands) - 1](*[*operands, 1][:3], length)
            case "sum", _:
                asc.whole_reduce_sum(*operands, length, 1, 1, 1, 8)
            case "read", _:
                operands[0].get_value(0)
            case "write", _:
                operands[0].set_value(0, 2)
            case "flush", _:
                asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, dst=operands[0])
            case "set" | "wait", (source, target, number):
                getattr(asc, f"{kind}_flag")(asc.HardEvent[f"{source}_{target}"], number)
            case "barrier", (name,):
                asc.pipe_barrier(asc.PipeID[f"PIPE_{name}"])
            case "sync_all", _:
                asc.sync_all()
            case "cross_set", (name, number):
                asc.cross_core_set_flag(number, 0, asc.PipeID[f"PIPE_{name}"])
            case "cross_wait", (number,):
                asc.cross_core_wait_flag(number)
            case "ib_set" | "ib_wait", _:
                getattr(asc, kind)(tensors["mail"], tensors["mail room"], *details)
            case "alloc" | "deque", (queue, name):
                tensors[name] = (queues[queue].alloc_tensor if kind == "alloc" else queues[queue].deque)(asc.float32)
            case "enque" | "free", (queue, name):
                (queues[queue].enque if kind == "enque" else queues[queue].free_tensor)(tensors[name])


def findings(program):
    """What toprope reports, except that a tensor was not freed: that alone changes no result."""
    arrays = {name: np.zeros(size, np.float32) for name, size in {**program.sizes, "mail": 64}.items()}
    roles = {"x": Role.INPUT, "y": Role.OUTPUT}
    spans = [
        Span(0, array.nbytes, asc.float32, roles.get(name, Role.WORKSPACE), name) for name, array in arrays.items()
    ]

    @asc.jit(auto_sync=program.auto_sync)
    def kernel(addresses):
        _interpret(program, dict(zip(arrays, addresses, strict=True)))

    with toprope.session(raises=False, replay=False) as run, contextlib.suppress(toprope.KernelError):
        kernel.prepare(len(program.cores), tuple(spans)).bind([array.ctypes.data for array in arrays.values()])()
    return [finding for finding in run.findings if finding.code != "leak"]
