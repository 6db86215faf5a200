"""The scalar unit's helpers, lists of tensors, and the names that are not modelled."""

import numpy as np
import pytest
from isa.device import awkward, run

import toprope
from toprope import asc
from toprope.errors import UnsupportedError


def test_counts_of_bits():
    for value in [0, 2**64 - 1, *awkward(np.random.default_rng(16), asc.uint64, 200).tolist()]:
        digits = f"{value:064b}"
        for bit in (0, 1):
            assert asc.scalar_get_count_of_value(value, bit) == digits.count(str(bit))
            assert asc.scalar_get_sff_value(value, bit) == digits[::-1].find(str(bit))
        assert asc.scalar_count_leading_zero(value) == 64 - len(digits.lstrip("0"))
        rest = digits.lstrip(digits[0])
        assert asc.count_bits_cnt_same_as_sign_bit(value - (value >> 63 << 64)) == (63 - len(rest) if rest else -1)


def test_a_kernel_that_reads_the_clock_is_not_replayed(capsys):
    @asc.jit
    def wait():
        start = asc.get_system_cycle()
        while asc.get_system_cycle() - start < 50:
            pass

    with toprope.session() as session:
        wait[1]()
        wait[1]()
    assert not any(launch.replayed for launch in session.launches)
    run(lambda _: asc.print_time_stamp(65577), np.zeros(8))
    assert capsys.readouterr().out.startswith("descId is 65577, rsv is 0, timeStamp is ")


@asc.jit
def first_elements(listed, out):
    tensors, tensor, result = asc.ListTensorDesc(listed), asc.GlobalTensor(), asc.GlobalTensor()
    result.set_global_buffer(out)
    for place in range(tensors.get_size()):
        tensor.set_global_buffer(tensors.get_data_ptr(place, asc.int32))
        result.set_value(place, tensor.get_value(0))
    asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, result)


def test_a_tuple_is_a_list_of_tensors():
    out = np.zeros(3, np.int32)
    first_elements[1](tuple(np.full(8, value, np.int32) for value in (4, 5, 6)), out)
    assert out.tolist() == [4, 5, 6]


def test_a_table_of_shapes_and_addresses():
    arrays, seen = [np.full((2, 3), 7, np.int32), np.full((4, 1), 8, np.int32)], []
    table = np.array([56, 2, 2, 3, 2 | 1 << 32, 4, 1, *(array.ctypes.data for array in arrays)], np.uint64)

    @asc.jit
    def describe(table, *members):
        tensors, desc = asc.ListTensorDesc(data=table), asc.TensorDesc(asc.int32)
        for place in range(tensors.get_size()):
            tensors.get_desc(desc, place)
            shape = [desc.get_shape(axis) for axis in range(desc.get_dim())]
            seen.append((desc.get_index(), shape, desc.get_data_obj().get_value(1)))

    describe[1](table, *arrays)
    assert seen == [(0, [2, 3], 7), (1, [4, 1], 8)]


@pytest.mark.parametrize(("name", "part"), [("mmad", "cube"), ("LoadData2DParams", "cube"), ("scatter", "older chips")])
def test_what_is_not_modelled_is_named(name, part):
    with pytest.raises(UnsupportedError, match=f"asc.{name} is not modelled.*{part}"):
        getattr(asc, name)
