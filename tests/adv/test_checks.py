"""What the checker sees of library calls."""

import numpy as np
import pytest
from adv.device import Blank, codes, findings, normal, run

import toprope
from toprope import asc
from toprope.asc import adv

TILING = adv.softmax_tiling((4, 32), 4)


def scratch(size):
    return Blank(size, np.uint8, kept=False)


def test_scratch_space_must_reach_the_host_s_minimum():
    most, least = adv.get_max_min_tmp_size(adv.tanh, (4, 100), 4)
    assert least <= most
    for size, expected in ((least, []), (least - 32, ["capacity"])):
        assert codes(lambda x, spare: adv.tanh(x, x, 8, spare), normal(8), scratch(size)) == expected


def test_scratch_space_is_left_undefined():
    assert codes(lambda x, spare: adv.sigmoid(x, x, temp_buffer=spare), normal(8), np.zeros(256, np.uint8)) == [
        "uninitialized"
    ]


@pytest.mark.parametrize(
    "call",
    [
        lambda dst, src: adv.sin(dst, src, is_reuse_source=True),
        lambda dst, src: adv.reduce_max(dst, src, (1, 8), adv.ReducePattern.AR, is_reuse_source=True),
    ],
)
def test_a_reused_source_is_left_undefined_unless_it_is_the_output(call):
    assert codes(call, normal(8), normal(8)) == ["uninitialized"]
    assert codes(lambda x: call(x, x), normal(8)) == []


def test_calls_follow_the_saturation_switch():
    def body(x):
        asc.set_saturation_flag(asc.SaturationMode.FLOAT, True)
        adv.cumsum(x, None, x, adv.CumSumInfo(1, 16))
        adv.cosh(x[16:], x[16:])
        asc.set_saturation_flag(asc.SaturationMode.FLOAT, False)

    assert run(body, np.full(32, 40000, np.float16))[0].tolist() == [40000] + [65504] * 31


def test_scratch_space_must_not_be_an_operand():
    (finding,) = findings(lambda x: adv.erf(x, x, temp_buffer=x.reinterpret_cast(asc.uint8)), normal(64))
    assert (finding.code, finding.severity) == ("bad-argument", "warning")


def test_a_call_without_a_buffer_needs_room_in_ub():
    def body(x):
        asc.TPipe().init_buffer(asc.TBuf(asc.TPosition.VECCALC), asc.property(asc.TOTAL_UB_SIZE))
        adv.tanh(x, x)

    assert codes(body, normal(8)) == ["capacity"]


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("out-of-bounds", lambda x: adv.softmax(x[8:], None, None, x, TILING)),
        ("out-of-bounds", lambda x: adv.sin(x, x, 129)),
        ("misaligned", lambda x: adv.broadcast(x[1:], x[64:], (8,), (1,))),
        ("bad-argument", lambda x: adv.sum(x, x, adv.SumParams(2, 30, 30))),
        ("bad-argument", lambda x: adv.softmax(x, None, None, x, adv.SoftmaxTiling())),
        ("bad-argument", lambda x: adv.broadcast(x, x, (4, 8), (2, 8))),
        ("bad-argument", lambda x: adv.arange(x, 0, 1, -1)),
        ("bad-argument", lambda x: adv.cumsum(x.reinterpret_cast(asc.int32), None, x, adv.CumSumInfo(1, 8))),
        ("bad-argument", lambda x: adv.tanh(*[x.reinterpret_cast(asc.int32)] * 2)),
    ],
)
def test_faults_name_the_caller_s_line(code, body):
    (finding,) = findings(body, normal(128))
    assert (finding.code, finding.sites[0].file, finding.sites[0].line) == (
        code,
        __file__,
        body.__code__.co_firstlineno,
    )


@asc.jit
def forgets_to_wait(memory):
    outside, inside = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 128)
    outside.set_global_buffer(memory)
    asc.data_copy(inside, outside, 128)
    adv.softmax(inside, None, None, inside, TILING)


def test_a_call_races_with_an_unfinished_copy():
    with pytest.raises(toprope.KernelError) as caught:
        forgets_to_wait[1](normal(128))
    assert [finding.code for finding in caught.value.findings] == ["race"]


def partly_defined(call, rows, columns, kept_rows, kept_columns):
    """The findings when a corner of a 4 by 32 matrix is defined, and another corner of the result is used."""

    def body(out, matrix, result):
        for row in range(rows):
            asc.duplicate(matrix[32 * row :], 1.0, columns)
        call(result, matrix)
        for row in range(kept_rows):
            asc.adds(out[32 * row :], result[32 * row :], 0, kept_columns)

    return codes(body, np.zeros(128, np.float32), Blank(128, kept=False), Blank(128, kept=False))


def softmax_of_27(dst, src):
    adv.softmax(dst, None, None, src, TILING, shape_info=adv.SoftMaxShapeInfo(4, 32, 4, 27))


def running_sum(dst, src):
    adv.cumsum(dst, None, src, adv.CumSumInfo(4, 32))


def column_sums(dst, src):
    adv.reduce_sum(dst, src, (3, 32), adv.ReducePattern.RA)


def best_eight(dst, src):
    indices = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 4096, 32)
    adv.topk(dst, indices, src, None, None, 8, adv.TopkTiling(), adv.TopKInfo(4, 32, 32))


@pytest.mark.parametrize(
    ("call", "defined", "clean", "tainted"),
    [
        (softmax_of_27, (3, 27), (3, 27), (3, 28)),
        (softmax_of_27, (3, 27), (3, 27), (4, 1)),
        (softmax_of_27, (3, 26), (0, 0), (1, 1)),
        (running_sum, (4, 21), (4, 21), (1, 22)),
        (column_sums, (3, 11), (1, 11), (1, 12)),
        (best_eight, (3, 32), (1, 24), (1, 25)),
    ],
)
def test_undefined_bytes_reach_exactly_the_results_that_depend_on_them(call, defined, clean, tainted):
    assert partly_defined(call, *defined, *clean) == []
    assert partly_defined(call, *defined, *tainted) == ["uninitialized"]


def test_a_call_leaves_the_default_mask():
    def body(x, y):
        asc.set_mask_count()
        asc.set_vector_mask(3)
        adv.arange(x, 0, 1, 8)
        asc.adds(y, y, 1, 0, 1, asc.UnaryRepeatParams(), is_set_mask=False)

    assert run(body, normal(8), np.zeros(64, np.float32))[1].all()


@pytest.mark.parametrize("name", ["Matmul", "TCubeTiling", "register_matmul", "get_mdl_config"])
def test_the_cube_unit_is_refused_by_name(name):
    with pytest.raises(toprope.UnsupportedError, match=f"{name} belongs to the cube unit"):
        getattr(adv, name)


@asc.jit
def tile_by_tile(memory, size, call: asc.ConstExpr):
    outside, pipe, queue, spare = asc.GlobalTensor(), asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1), asc.TBuf()
    outside.set_global_buffer(memory)
    pipe.init_buffer(queue, 1, 4 * 4096)
    pipe.init_buffer(spare, 256)
    for start in range(0, size, 4096):
        tile = queue.alloc_tensor(asc.float32)
        asc.data_copy(tile, outside[start:], 4096)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        call(tile, spare.get(asc.uint8))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(outside[start:], tile, 4096)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        queue.free_tensor(tile)


def tanh(tile, spare):
    adv.tanh(tile, tile, temp_buffer=spare)


def softmax(tile, spare):
    adv.softmax(tile, None, None, tile, adv.softmax_tiling((8, 512), 4), spare)


@pytest.mark.parametrize(("call", "fuses"), [(tanh, True), (softmax, False)])
def test_launches_with_scratch_space_replay_to_the_same_bits(call, fuses):
    first, second = normal(1 << 16), normal(1 << 16)
    with toprope.session() as session:
        for memory in (first, second):
            tile_by_tile[1](memory, memory.size, call)
    np.testing.assert_array_equal(first, second)
    assert [launch.replayed for launch in session.launches] == [False, True]
    assert list(tile_by_tile.recordings.values())[-1].recording.is_fused == fuses


def test_calls_cost_more_than_one_instruction():
    with toprope.session(profile=True) as session:
        for call in (lambda tile, _: asc.abs(tile, tile, 4096), tanh, softmax):
            tile_by_tile[1](normal(4096), 4096, call)
    single, *calls = (launch.duration_us for launch in session.launches)
    assert min(calls) > single + 0.2


@asc.jit
def reads_first_member(memory, tiling):
    outside = asc.GlobalTensor()
    outside.set_global_buffer(memory)
    outside.set_value(0, getattr(tiling, next(iter(tiling.fields))))
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, asc.DcciDst.CACHELINE_OUT, outside)


@pytest.mark.parametrize("kind", adv.tilings.TILINGS)
def test_tilings_are_kernel_arguments(kind):
    memory = np.zeros(16, np.int32)
    reads_first_member[1](memory, kind(**{next(iter(kind.fields)): 5}))
    assert memory[0] == 5
