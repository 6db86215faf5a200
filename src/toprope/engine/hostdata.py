"""Reaches the memory of NumPy arrays, PyTorch tensors and other DLPack tensors, without copies."""

import ctypes
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.dtypes import as_dtype, bfloat16
from toprope.engine.memory import Span, bytes_at

_DLPACK_CPU, _DLPACK_UINT, _DLPACK_BFLOAT = 1, 1, 4
_DTYPE_FIELD = {b"dltensor": 20, b"dltensor_versioned": 52}  # where each kind of capsule keeps its type code
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Indexed by an array's id in words, this reads the data field of NumPy's C struct: far faster than `array.ctypes.data`.
_data_fields = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_uint64))


def address_of(array: NDArray[Any]) -> int:
    """The address of the first element."""
    return _data_fields[id(array) >> 3]  # type: ignore[no-any-return]


def addresses_of(arrays: Iterable[NDArray[Any]]) -> list[int]:
    return [_data_fields[id(array) >> 3] for array in arrays]


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def note_written(tensors: list[Any]) -> None:
    """Tell autograd that these PyTorch tensors change, so that a backward pass cannot use the old values unawares."""
    sys.modules["torch"].autograd.graph.increment_version(tensors)


def _type_code(capsule: object) -> ctypes.c_uint8:
    name = _capsule_name(capsule)
    return ctypes.c_uint8.from_address(_capsule_pointer(capsule, name) + _DTYPE_FIELD[name])


class _WithoutBfloat:
    """NumPy's DLPack reader knows no bfloat16, so this presents it as uint16."""

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.was_bfloat = tensor, False

    def __dlpack__(self, **options: Any) -> object:
        capsule = self.tensor.__dlpack__(**options)
        if (code := _type_code(capsule)).value == _DLPACK_BFLOAT:
            code.value, self.was_bfloat = _DLPACK_UINT, True
        return capsule


def to_dlpack(array: NDArray[Any], **options: Any) -> object:
    """A DLPack capsule of `array`, which may be of bfloat16."""
    if array.dtype.name != bfloat16.name:
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _type_code(capsule).value = _DLPACK_BFLOAT
    return capsule


def array_of(value: Any) -> NDArray[Any]:
    """A NumPy view of the same memory, with the same shape and strides."""
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "__span__"):
        if hasattr(value, "__array__"):
            return np.asarray(value)
        span = value.__span__()
        return np.asarray(bytes_at(span.address, span.size).view(span.dtype.numpy))
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"expected a NumPy array or a DLPack tensor, not {type(value).__name__}")
    if is_torch(value) and value.is_cpu:
        torch, plain = sys.modules["torch"], value.detach()
        array = plain.view(torch.int16).numpy().view(bfloat16.numpy) if plain.dtype == torch.bfloat16 else plain.numpy()
        return np.asarray(array)
    if is_torch(value) or value.__dlpack_device__()[0] != _DLPACK_CPU:
        raise TypeError(f"the tensor is on {getattr(value, 'device', 'another device')}; move it to the CPU")
    source: Any = _WithoutBfloat(value)
    array = np.from_dlpack(source)
    return array.view(bfloat16.numpy) if source.was_bfloat else np.asarray(array)


def span_of(value: Any) -> Span:
    """The bytes of a contiguous array. They stay valid for as long as `value` lives."""
    if type(value) is not np.ndarray:
        if hasattr(value, "__span__"):
            span: Span = value.__span__()
            return span
        if is_torch(value) and value.is_cpu and value.is_contiguous() and not value.is_neg():
            return Span(value.data_ptr(), value.nbytes, as_dtype(value.dtype))
        value = array_of(value)
    flags = value.flags
    if not flags.c_contiguous:
        raise ValueError(
            f"a kernel needs contiguous memory, but this array has shape {value.shape} and byte strides "
            f"{value.strides}; pass np.ascontiguousarray(array) or tensor.contiguous()"
        )
    return Span(address_of(value), value.nbytes, as_dtype(value.dtype), writable=flags.writeable)
