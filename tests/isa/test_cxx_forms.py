"""The calls of forms.cpp must give the bits that they give in Python."""

from pathlib import Path

import numpy as np
from isa.device import assert_same

from toprope import asc
from toprope.cxx import load_kernel
from toprope.engine.memory import Span


@asc.jit
def forms(memory):
    outside, x = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 8192)
    outside.set_global_buffer(memory)
    halves, shorts, words = map(x.reinterpret_cast, (asc.half, asc.int16, asc.int32))
    work, strides = x[7168:], asc.BinaryRepeatParams()
    asc.data_copy(x, outside, 8192)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    asc.reduce_sum(x[1024:], x, work, 1000)
    x.set_value(1025, asc.get_acc_val())
    asc.reduce_max(x[1026:], x, work, 1000, True)
    asc.reduce_min(x[1028:], x, work, 1000)
    asc.reduce_sum(x[1029:], x, work, 50, 9, 8)
    asc.reduce_min(x[1030:], x, work, 50, 9, 8, True)
    asc.shift_right(words[1088:], words, 20, 64, round_en=True)

    asc.duplicate(words[1152:], 0, 4)
    asc.compare(x[1152:].reinterpret_cast(asc.uint8), x, x[64:], asc.CMPMODE.LT, 64)
    asc.select(x[1216:], words[1152:], x, x[64:], asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 64, 1, strides)

    targets, sources = [x[1280 + 8 * row :] for row in range(16)], [x[16 * row :] for row in range(16)]
    asc.trans_data_to_5hd(targets, sources, asc.TransDataTo5HDParams())

    asc.set_deq_scale(2**-20)
    asc.add_deq_relu(halves[4096:], words, words[64:], 64)
    asc.set_deq_scale(0.01, -3, True)
    asc.cast_deq(x[2304:].reinterpret_cast(asc.int8), shorts, 100, False, True)
    asc.set_saturation_flag(asc.SaturationMode.FLOAT, True)
    asc.add(shorts[5120:], shorts, shorts[128:], 128)

    asc.data_copy(x[3072:], outside, asc.Nd2NzParams(1, 5, 20, 0, 30, 5, 1, 1))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(outside, x, 4096)


def test_both_languages_agree():
    before = np.random.default_rng(18).normal(size=8192).astype(np.float32)
    from_python, from_cxx = before.copy(), before.copy()
    forms[1](from_python)
    kernel, address = load_kernel(Path(__file__).with_name("forms.cpp"), "forms"), from_cxx.ctypes.data
    kernel.prepare(1, Span(address, from_cxx.nbytes, asc.float32)).bind([address])()
    assert (from_python != before).sum() > 400
    assert_same(from_cxx, from_python)
