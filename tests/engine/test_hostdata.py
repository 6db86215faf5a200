import numpy as np
import pytest
import torch

from toprope.dtypes import as_dtype, bfloat16
from toprope.engine.hostdata import array_of, span_of, to_dlpack


class Foreign:
    """A tensor that offers only DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Foreign])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_tensors_are_reached_in_place(wrap, dtype):
    tensor = torch.arange(12).reshape(3, 4).to(dtype)[1:]
    assert span_of(wrap(tensor))[:3] == (tensor.data_ptr(), tensor.nbytes, as_dtype(dtype))
    array = array_of(wrap(tensor.T))
    assert array.ctypes.data == tensor.data_ptr()
    assert array.tolist() == tensor.T.tolist()


def test_numpy_span():
    array = np.zeros(10, np.float16)[3:]
    array.flags.writeable = False
    span = span_of(array)
    assert (span.address, span.size, span.writable) == (array.ctypes.data, 14, False)


def test_bfloat16_is_exported():
    tensor = torch.from_dlpack(to_dlpack(np.array([1.5, -2], bfloat16.numpy)))
    assert (tensor.dtype, tensor.tolist()) == (torch.bfloat16, [1.5, -2])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.zeros(8)[::2], "contiguous"),
        (torch.zeros(2, 3).T, "contiguous"),
        ([1.0], "not list"),
        (torch.zeros(2, device="meta"), "move it to the CPU"),
    ],
)
def test_unusable_data_is_refused(value, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        span_of(value)
