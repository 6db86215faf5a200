"""UB has a history for each page, block and byte. Whatever the mix, accesses race just when they share a byte."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import toprope
from toprope import asc

BYTES = 8192
starts = st.sampled_from([0, 32, 992, 1024, 1056, 2048, 3040, 3072])
sizes = st.sampled_from([2, 30, 32, 34, 960, 992, 1022, 1024, 1026, 2016, 2048, 2050, 4096])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(starts, sizes, starts, sizes, st.sampled_from(["vector", "scalar"]))
def test_a_store_races_with_a_later_write_just_when_they_overlap(stored, stored_size, written, written_size, writer):
    last = written + written_size - 2

    @asc.jit
    def kernel(y):
        out, local = asc.GlobalTensor(), asc.LocalTensor(asc.half, asc.TPosition.VECCALC, 0, BYTES // 2)
        out.set_global_buffer(y)
        asc.duplicate(local, 0, BYTES // 2)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(out, local[stored // 2 :], asc.DataCopyExtParams(1, stored_size))
        if writer == "vector":
            asc.duplicate(local[written // 2 :], 1, written_size // 2)
        else:
            local.set_value(last // 2, 1)

    with toprope.session(raises=False, auto_sync=False) as session:
        kernel[1](np.zeros(BYTES, np.float16))
    shared = {*range(stored, stored + stored_size)} & {*range(written if writer == "vector" else last, last + 2)}
    assert [finding.code for finding in session.findings] == ["race"] * bool(shared)
    assert all(f"bytes {min(shared):,} to {max(shared):,}" in finding.message for finding in session.findings)
