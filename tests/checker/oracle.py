"""A slow model of the device that really reorders its pipes. It shares no code with toprope, and has no clocks.

A program is a list of instructions for each core. The oracle runs it once in order, and then once for each instruction
with that one held back for as long as the synchronisation allows. It can go wrong if any run hangs, leaves a tensor,
breaks a rule of the manual, or lets an instruction meet other values than the first run did.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

BLOCK, LINE = 8, 16  # elements of float32 in 32 and in 64 bytes
PIPES = ("S", "V", "MTE2", "MTE3")
QUEUE_PIPES = {"in": ("MTE2", "V"), "out": ("V", "MTE3"), "through": ("MTE2", "MTE3")}


class At(NamedTuple):
    name: str
    offset: int = 0


class Do(NamedTuple):
    """An instruction. `places` has the destination first; `details` depends on the kind."""

    kind: str
    places: tuple[At, ...] = ()
    length: int = 0
    details: tuple = ()


@dataclass(frozen=True)
class Program:
    cores: list[list[Do]]
    sizes: dict[str, int]  # of x (the input), y (the output) and w (a workspace of zeros)
    buffers: dict[str, int] = field(default_factory=dict)
    queues: dict[str, tuple[int, int]] = field(default_factory=dict)  # by a name like "in 2": buffers, and their size
    auto_sync: bool = False


class Wrong(Exception):
    pass


@dataclass(eq=False)
class Action:
    core: int
    pipe: str
    kind: str
    places: tuple = ()
    length: int = 0
    tokens: tuple = ()


def verdict(program):
    """Why the program can go wrong, or None."""
    try:
        cores = [list(_lower(program, core)) for core in range(len(program.cores))]
        in_order = _schedule(cores, None)
        expected = _evaluate(program, in_order, coherent=True)
        for held in in_order:
            if _evaluate(program, _schedule(cores, held), coherent=False) != expected:
                raise Wrong("order")
    except Wrong as wrong:
        return str(wrong)
    return None


def _lower(program, core):
    """Turn queues and flags into tokens, each of which is sent once."""
    everyone = range(len(program.cores))
    counts, tensors, states, freed = defaultdict(int), {}, {}, {}
    idle = {name: deque((name, index) for index in range(count)) for name, (count, _) in program.queues.items()}
    queued = defaultdict(deque)

    def numbered(*key):
        counts[key] += 1
        return counts[key]

    def resolve(place, length, alignment):
        if place.name in program.sizes:
            memory, size = place.name, program.sizes[place.name]
        elif place.name in program.buffers:
            memory, size = (core, place.name), program.buffers[place.name]
        elif states.get(tensors.get(place.name), "idle") == "idle":
            raise Wrong("protocol")
        else:
            memory, size = (core, tensors[place.name]), program.queues[tensors[place.name][0]][1]
        if place.offset < 0 or place.offset + length > size:
            raise Wrong("bounds")
        if place.name not in program.sizes and place.offset % alignment:
            raise Wrong("rule")
        return At(memory, place.offset)

    for kind, places, length, details in program.cores[core]:
        if kind in ("set", "wait"):
            number = numbered(kind, *details)
            if kind == "set" and number > counts["wait", *details] + 1:
                raise Wrong("flag")
            yield Action(core, details[kind == "wait"], kind, tokens=((core, details, number),))
        elif kind == "barrier":
            yield from _drain(core, PIPES if details[0] == "ALL" else details, numbered("drain"), details[0] == "ALL")
        elif kind in ("sync_all", "ib_set", "ib_wait"):
            yield from _drain(core, PIPES, numbered("drain"), True)
            number = numbered(kind, *details)
            if kind != "ib_wait":
                yield Action(core, "S", "set", tokens=((details or core, number),))
            if kind != "ib_set":
                senders = [details] if details else everyone
                yield Action(core, "S", "wait", tokens=tuple((sender, number) for sender in senders))
        elif kind == "cross_set":
            yield Action(core, details[0], "set", tokens=((core, "cross", details[1], numbered(kind, details[1])),))
        elif kind == "cross_wait":
            number = numbered(kind, *details)
            yield Action(core, "S", "wait", tokens=tuple((other, "cross", *details, number) for other in everyone))
        elif kind in ("alloc", "enque", "deque", "free"):
            queue, tensor = details
            producer, consumer = QUEUE_PIPES[queue.split()[0]]
            if kind in ("alloc", "deque"):
                waiting = idle[queue] if kind == "alloc" else queued[queue]
                if not waiting:
                    raise Wrong("protocol")
                buffer = tensors[tensor] = waiting.popleft()
                states[buffer] = "held"
                if buffer in freed:
                    yield Action(core, producer if kind == "alloc" else consumer, "wait", tokens=(freed.pop(buffer),))
            else:
                buffer = tensors.get(tensor)
                if states.get(buffer) != "held":
                    raise Wrong("protocol")
                states[buffer] = "queued" if kind == "enque" else "idle"
                (queued if kind == "enque" else idle)[queue].append(buffer)
                freed[buffer] = core, "queue", numbered("queue")
                yield Action(core, producer if kind == "enque" else consumer, "set", tokens=(freed[buffer],))
        elif kind in ("read", "write", "flush"):
            yield Action(core, "S", kind, (resolve(places[0], kind != "flush", 1),), 1)
        else:
            sizes = [length] * len(places)
            sizes[0] = {"sum": 1, "load_exact": length + -length % BLOCK}.get(kind, length)
            alignments = [1 if kind == "sum" else BLOCK] + [BLOCK] * len(places)
            resolved = tuple(map(resolve, places, sizes, alignments))
            target, *sources = resolved
            shifted = (src.name == target.name and 0 < abs(src.offset - target.offset) < length for src in sources)
            if (kind in ("load", "store", "add_to") and length % BLOCK) or (kind == "compute" and any(shifted)):
                raise Wrong("rule")
            pipe = "V" if kind in ("compute", "sum") else "MTE2" if kind.startswith("load") else "MTE3"
            if pipe == "V" and program.auto_sync:
                yield from _drain(core, ["V"], numbered("drain"), False)
            yield Action(core, pipe, kind, resolved, length)
    for (kind, *details), count in list(counts.items()):
        if kind.endswith("set") and kind != "ib_set" and count > counts[kind.replace("set", "wait"), *details]:
            raise Wrong("flag")
    yield Action(core, "S", "flush")  # of the whole cache, as the kernel ends


def _drain(core, pipes, number, blocks_scalar):
    for pipe in pipes:
        yield Action(core, pipe, "set", tokens=((core, "drain", number, pipe),))
        yield Action(core, "S" if blocks_scalar else pipe, "wait", tokens=((core, "drain", number, pipe),))


def _schedule(cores, held):
    """An order in which the accesses can take effect. `held` starts in its turn, and ends only when all else waits."""
    lanes = [deque(actions) for actions in cores]  # the scalar pipes, which hand the other pipes their work
    pipes = defaultdict(deque)
    order, sent, behind_held, after_held, in_flight = [], set(), [], [], False

    def start(action):
        nonlocal in_flight
        follows_held = in_flight and (action.core, action.pipe) == (held.core, held.pipe)
        if action.kind == "wait":
            return sent.issuperset(action.tokens)
        if action.kind == "set":
            behind_held.extend(action.tokens) if follows_held else sent.update(action.tokens)
        elif action is held:
            in_flight = True
        else:  # only the scalar pipe keeps its accesses in order
            (after_held if follows_held and action.pipe == "S" else order).append(action)
        return True

    while True:
        moved = False
        for core, lane in enumerate(lanes):
            while lane:
                if lane[0].pipe == "S" and not start(lane[0]):
                    break
                action, moved = lane.popleft(), True
                if action.pipe != "S" and (pipes[core, action.pipe] or not start(action)):
                    pipes[core, action.pipe].append(action)
        for pipe in pipes.values():
            while pipe and start(pipe[0]):
                moved = bool(pipe.popleft())
        if not moved and not in_flight:
            break
        if not moved:
            order += [held, *after_held]
            sent.update(behind_held)
            in_flight = False
    if any(lanes) or any(pipes.values()):
        raise Wrong("hang")
    return order


def _evaluate(program, order, *, coherent):
    """What each access meets, and what global memory ends as. A value stands for its history; None is undefined."""
    memory = defaultdict(lambda: [None] * 256)
    memory.update({name: [0] * (size + LINE) for name, size in program.sizes.items()})
    memory["y"] = ["unwritten"] * len(memory["y"])
    caches, dirty, met = defaultdict(dict), set(), {}
    for action in order:
        cache, length = caches[action.core], action.length
        if action.kind == "flush":
            named = [(place.name, place.offset // LINE * LINE) for place in action.places]
            for name, start in [line for line in cache if line in named or not named]:
                values = cache.pop((name, start))
                if (action.core, name, start) in dirty:
                    dirty.remove((action.core, name, start))
                    memory[name][start : start + LINE] = values
            continue
        (name, offset), *sources = action.places
        cells = memory[name]
        if action.pipe == "S" and name in program.sizes and not coherent:
            start = offset // LINE * LINE
            cells, offset = cache.setdefault((name, start), cells[start : start + LINE]), offset - start
            dirty.update([(action.core, name, start)] if action.kind == "write" else [])
        inputs = [memory[source][first : first + length] for source, first in sources]
        if action.kind == "add_to":
            met[action] = inputs
            pairs = zip(cells[offset : offset + length], *inputs, strict=True)
            results = [None if None in pair else (0 if pair[0] == "unwritten" else pair[0]) + pair[1] for pair in pairs]
        else:
            own = id(action) * 7919
            if action.kind in ("read", "write", "sum"):
                results = [None if any(None in values for values in inputs) else own]
            else:
                results = [None if None in lane else own for lane in zip(*inputs, strict=True)] or [own] * length
            if action.kind == "load_exact":
                results += [None] * (-length % BLOCK)
            met[action] = inputs, cells[offset : offset + len(results)]
        if action.kind != "read":
            cells[offset : offset + len(results)] = results
        elif cells[offset] is None:
            raise Wrong("undefined")
    output = memory["y"][: program.sizes["y"]]
    if None in output or "unwritten" in output:
        raise Wrong("undefined")
    return met, [memory[name] for name in program.sizes]
