import numpy as np
import pytest

import toprope
from toprope import asc


def test_pools_that_share_memory_start_at_one_address_and_have_their_own_limit():
    addresses = []

    @asc.jit
    def kernel(size: int):
        pipe, pools = asc.TPipe(), [asc.TBufPool(), asc.TBufPool()]
        pipe.init_buffer(asc.TBuf(), 64)
        pipe.init_buf_pool(pools[0], 256)
        pipe.init_buf_pool(pools[1], 256, pools[0])
        for pool in (*pools, pools[0]):
            buffer = asc.TBuf()
            pool.init_buffer(buffer, size)
            addresses.append(buffer.get(asc.uint8).get_phy_addr())
            pool.reset()

    kernel[1](256)
    assert addresses == [64, 64, 64]
    with pytest.raises(toprope.KernelError, match="the pool has 256"):
        kernel[1](288)


def test_automatic_tensors_own_one_buffer_for_each_site_and_the_report_says_what_went_unchecked():
    addresses = set()

    @asc.jit
    def kernel(address):
        x = asc.GlobalTensor()
        x.set_global_buffer(address)
        for start in range(0, 32, 8):
            loaded = asc.LocalTensorAuto(x.dtype, 8)
            squared = asc.LocalTensorAuto(x.dtype, (2, 4))
            asc.data_copy(loaded, x[start:], 8)
            asc.mul(squared, loaded, loaded, 8)
            asc.data_copy(x[start:], squared, 8)
            addresses.add((loaded.get_phy_addr(), squared.get_phy_addr()))

    x = np.arange(32, dtype=np.float32)
    with toprope.session() as session:
        kernel[1](x)
    np.testing.assert_array_equal(x, np.arange(32) ** 2)
    assert addresses == {(0, 32)}
    assert session.findings == [] and "not checked" in session.launches[0].notes[0]


def test_an_event_id_is_taken_by_alloc_and_not_by_fetch():
    ids = []

    @asc.jit
    def kernel():
        pipe = asc.TPipe()
        ids.extend([pipe.fetch_event_id(), pipe.alloc_event_id(), pipe.alloc_event_id(), pipe.fetch_event_id()])
        pipe.release_event_id(0)
        ids.append(pipe.fetch_event_id())

    kernel[1]()
    assert ids == [0, 0, 1, 2, 0]


def test_a_queue_tells_what_it_holds():
    states = []

    @asc.jit
    def kernel():
        queue = asc.TQue(asc.TPosition.VECIN, 1)
        asc.TPipe().init_buffer(queue, 1, 32)
        states.append((queue.has_idle_buffer(), queue.vacant_in_que(), queue.has_tensor_in_que()))
        queue.enque(queue.alloc_tensor(asc.uint8))
        states.append((queue.has_idle_buffer(), queue.vacant_in_que(), queue.has_tensor_in_que()))
        queue.free_tensor(queue.deque(asc.uint8))

    kernel[1]()
    assert states == [(True, True, False), (False, False, True)]
