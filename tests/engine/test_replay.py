"""A replay must give the bits of a checked launch, and must not happen once anything that mattered has changed."""

import math
import random
import sys
import types

import numpy as np
import pytest

import toprope
from toprope import asc
from toprope.engine.replay import fusion, recording

TILE, SLOTS = 128, 6


def tensor_at(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def apply(step, slots, wide, bits, scalar):
    name, (dst, a, b), first, count, number = step
    dst, a, b = (slots[slot][first:] for slot in (dst, a, b))
    if name in ("add", "mul", "sub", "max", "mul_add_dst"):
        getattr_of(name)(dst, a, b, count)
    elif name == "muls":
        asc.muls(dst, a, scalar, count)
    elif name == "duplicate":
        asc.duplicate(dst, number, count)
    elif name == "shifted":
        asc.abs(wide, slots[step[1][1]][8:], TILE - 8)
        asc.adds(slots[step[1][0]], wide, 1, TILE - 8)
    elif name == "move":
        asc.data_copy(wide, a, count + 7 & -8)
        asc.data_copy(dst, wide, count + 7 & -8)
    elif name == "halve":
        asc.cast(wide.reinterpret_cast(asc.half), a, asc.RoundMode.CAST_FLOOR, count)
        asc.cast(dst, wide.reinterpret_cast(asc.half), asc.RoundMode.CAST_NONE, count)
    elif name == "pun":
        asc.shift_right(dst.reinterpret_cast(asc.int32), a.reinterpret_cast(asc.int32), 1, count)
    elif name == "choose":
        asc.compare(bits, slots[step[1][1]], slots[step[1][2]], asc.CMPMODE.LT, TILE)
        asc.select(dst, bits, a, number, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, count)
    elif name == "masked":
        asc.add(*(slots[slot] for slot in step[1]), min(count, 64), 2, asc.BinaryRepeatParams())
    elif name == "scattered":
        asc.sub(*(slots[slot] for slot in step[1]), [0x5555 << count % 40, 0], 2, asc.BinaryRepeatParams())
    elif name == "sum":
        asc.whole_reduce_sum(wide, slots[step[1][1]], 64, 2, 1, 1, 8)
        asc.adds(slots[step[1][0]], wide, 0, 2)
    elif name == "poke":
        dst.set_value(0, number)


def getattr_of(name):
    return {"add": asc.add, "mul": asc.mul, "sub": asc.sub, "max": asc.max, "mul_add_dst": asc.mul_add_dst}[name]


@asc.jit
def interpreter(x, y, u, v, scalar: float, program: asc.ConstExpr):
    (tiles, rows, length), steps, (first_result, second_result) = program
    memory = asc.LocalMemAllocator()
    *slots, wide = (memory.alloc(asc.TPosition.VECCALC, asc.float32, TILE) for _ in range(SLOTS + 1))
    bits, bursts = (
        memory.alloc(asc.TPosition.VECCALC, asc.uint8, 32),
        asc.DataCopyParams(rows, length * 4 // rows, 0, 0),
    )
    for tile in range(tiles):
        offset = (asc.get_block_idx() * tiles + tile) * TILE
        for slot in slots[2:]:
            asc.duplicate(slot, 0.5, TILE)
        asc.data_copy(slots[0], tensor_at(x + offset), TILE)
        asc.data_copy(slots[1], tensor_at(y + offset), asc.DataCopyParams(2, TILE // 16, 0, 0))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for step in steps:
            apply(step, slots, wide, bits, scalar)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(tensor_at(u + offset), slots[first_result], TILE)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(tensor_at(v + offset), slots[second_result], bursts)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


LANEWISE = ["add", "mul", "sub", "max", "mul_add_dst", "muls", "duplicate", "shifted", "move", "halve", "pun", "choose"]


def random_program(draw):
    names = [*LANEWISE, "masked"] + ["scattered", "sum", "poke"] * (draw.random() < 0.3)
    whole = draw.random() < 0.5
    steps = []
    for _ in range(draw.randint(0, 8)):
        first = 0 if whole else draw.choice([0, 0, 8, 64])
        count = TILE if whole else draw.choice([TILE - first, draw.randint(1, TILE - first)])
        steps.append((draw.choice(names), tuple(draw.choices(range(4), k=3)), first, count, draw.uniform(-2, 2)))
    shape = (draw.randint(1, 3), *draw.choice([(1, TILE), (1, 101), (2, 100), (4, 64)]))
    return shape, tuple(steps), (draw.randrange(4), draw.randrange(4))


def launch(program, memory, rows, scalar, **options):
    memory = memory.copy()
    with toprope.session(**options) as session:
        interpreter[3](*(memory[row] for row in rows), scalar, program)
    return np.where(np.isnan(memory), 0, memory.view(np.int32)), session.launches[0].replayed


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(recording, "FUSED_BYTES", 0)
    monkeypatch.setattr(recording, "SHARED_BYTES", 0)
    monkeypatch.setattr(fusion, "TASK_BYTES", 4096)
    monkeypatch.setattr(fusion, "CACHED_BYTES", 12_000)


@pytest.mark.usefixtures("everything_is_large")
def test_random_kernels_replay_to_the_bits_of_a_checked_launch():
    interpreter.recordings.clear()
    fused = []
    for seed in range(70):
        draw, data = random.Random(seed), np.random.default_rng(seed)
        program = random_program(draw)
        aliased = draw.choice([(0, 1, 0, 1), (0, 1, 1, 0), (0, 0, 2, 3), (0, 1, 2, 2), (0, 0, 0, 3)])
        for rows, scalar in [((0, 1, 2, 3), 1.5), (aliased, 1.5), ((0, 1, 2, 3), -0.0)][: 2 + (seed % 8 == 0)]:
            before, after = data.standard_normal((2, 4, 9 * TILE + seed % 3), np.float32)
            assert not launch(program, before, rows, scalar)[1]
            bits, replayed = launch(program, after, rows, scalar)
            assert replayed
            np.testing.assert_array_equal(bits, launch(program, after, rows, scalar, replay=False)[0], f"seed {seed}")
            fused.append(list(interpreter.recordings.values())[-1].recording.is_fused)
    assert 0.3 < np.mean(fused) < 0.9


def fill(y, value):
    local = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 0, 8)
    asc.duplicate(local, value, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(tensor_at(y), local, 8)


FILLER = asc.jit(fill)


def outcomes(kernel, *changes, args=()):
    """The kernel's value, and whether it was replayed: twice at first, then twice after each change."""
    found = []
    for change in (lambda: None, *changes):
        change()
        for _ in range(2):
            y = np.zeros(8, np.float32)
            with toprope.session() as session:
                kernel[1](y, *args)
            found.append((y[0], session.launches[0].replayed))
    return found


FOLLOWS_THE_CHANGE = [(1, False), (1, True), (2, False), (2, True)]
VALUE = 1
settings = types.ModuleType("settings")
settings.value = 1


class Settings:
    value = 1

    def __init__(self):
        self.twice = 2 * VALUE


class Derived(Settings):
    pass


def helper():
    return VALUE


@pytest.mark.parametrize(
    "read", [lambda: VALUE, lambda: helper(), lambda: Settings().twice // 2, lambda: math.ceil(VALUE)]
)
def test_a_rebound_global_is_noticed_however_it_is_reached(read, monkeypatch):
    kernel = asc.jit(lambda y: fill(y, read()))
    assert outcomes(kernel, lambda: monkeypatch.setitem(globals(), "VALUE", 2)) == FOLLOWS_THE_CHANGE


@pytest.mark.parametrize("holder", [settings, Settings, Derived])
def test_a_changed_attribute_is_noticed(holder, monkeypatch):
    kernel = asc.jit(lambda y: fill(y, holder.value))
    assert outcomes(kernel, lambda: monkeypatch.setattr(holder, "value", 2)) == FOLLOWS_THE_CHANGE


def test_code_that_is_reloaded_in_place_is_noticed(monkeypatch):
    kernel = asc.jit(lambda y: fill(y, helper()))
    assert outcomes(kernel, lambda: monkeypatch.setattr(helper, "__code__", (lambda: 2).__code__)) == FOLLOWS_THE_CHANGE


def test_a_rebound_closure_variable_is_noticed():
    value = 1

    def change():
        nonlocal value
        value = 2

    assert outcomes(asc.jit(lambda y: fill(y, value)), change) == FOLLOWS_THE_CHANGE


@pytest.mark.parametrize("box", [[1], {0: 1}, np.ones(1), bytearray([1])], ids=type)
@pytest.mark.parametrize("as_argument", [False, True])
def test_a_kernel_that_reads_something_mutable_always_runs(box, as_argument):
    box[0] = 1
    kernel = asc.jit((lambda y, given: fill(y, given()[0])) if as_argument else lambda y, _: fill(y, box[0]))
    found = outcomes(kernel, lambda: box.__setitem__(0, 2), args=[(lambda: box) if as_argument else 0])
    assert found == [(1, False), (1, False), (2, False), (2, False)]


@pytest.mark.parametrize(
    "body",
    [
        lambda y: fill(y, random.random()),
        lambda y: fill(y, np.random.rand()),
        lambda y: fill(y, len(sys.argv)),
        lambda y: print("hello"),
        lambda y: asc.printf("hello"),
        lambda y: asc.dump_tensor(tensor_at(y), 0, 1),
        lambda y: fill(y, tensor_at(y).get_value(0) + 1),
    ],
)
def test_chance_printing_and_reading_data_prevent_replay(body):
    assert not any(replayed for _, replayed in outcomes(asc.jit(body)))


@asc.jit
def copier(x, y, count: int):
    local = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, count)
    asc.data_copy(local, tensor_at(x), count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(tensor_at(y), local, count)


def test_a_smaller_or_read_only_tensor_is_checked_again():
    x, y = np.ones((2, 64), np.float32)
    for _ in range(2):
        copier[1](x, y, 64)
    with pytest.raises(toprope.KernelError, match="out-of-bounds"):
        copier[1](x, y[:32], 64)
    y.flags.writeable = False
    with pytest.raises(toprope.KernelError, match="read-only"):
        copier[1](x, y, 64)


def test_a_replay_needs_defined_inputs_and_defines_its_outputs():
    x, result = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    with toprope.session() as session:
        for _ in range(2):
            middle = toprope.empty(64, "float32")
            copier[1](x, middle, 64)
            copier[1](middle, result, 64)
        assert session.launches[-1].replayed and session.launches[-2].replayed
        with pytest.raises(toprope.KernelError, match="uninitialized"):
            copier[1](toprope.empty(64, "float32"), result, 64)


@asc.jit
def two_stage_sum(x, partial, total):
    local = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 16)
    core, cores = asc.get_block_idx(), asc.get_block_num()
    asc.data_copy(local, tensor_at(x + 8 * core), 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(tensor_at(partial + 8 * core), local, 8)
    asc.sync_all()
    asc.data_copy(local[8:], tensor_at(partial + 8 * ((core + 1) % cores)), 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.mul(local, local, local[8:], 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.set_atomic_add(asc.float32)
    asc.data_copy(tensor_at(total), local, 8)
    asc.set_atomic_none()


@pytest.mark.usefixtures("everything_is_large")
def test_barriers_and_atomics_replay_in_order():
    with toprope.session() as session:
        for seed in range(3):
            x, total = np.random.default_rng(seed).integers(9, size=(5, 8)).astype(np.float32), np.ones(8, np.float32)
            two_stage_sum[5](x, np.zeros_like(x), total)
            np.testing.assert_array_equal(total, 1 + (x * np.roll(x, -1, axis=0)).sum(axis=0))
    assert [launch.replayed for launch in session.launches] == [False, True, True]


def test_arguments_are_told_apart_by_name_type_and_sign():
    x, y = np.ones((2, 8), np.float32)
    for _ in range(2):
        x[:], y[:] = 1, 2
        copier[1](y=x, x=y, count=8)
        assert x[0] == 2
        for zero in (0.0, -0.0, np.float32(0), np.float32(-0.0)):
            FILLER[1](y, zero)
            assert np.signbit(y[0]) == np.signbit(zero)
