"""Dynamic inputs: lists of tensors in global memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from toprope.asc.scalars import SCALAR_TYPES
from toprope.asc.tensors import GlobalAddress, GlobalTensor
from toprope.dtypes import DType, float32, uint32, uint64
from toprope.engine.core.records import Op
from toprope.engine.machine import issue
from toprope.errors import UnsupportedError

_UInt32, _UInt64 = SCALAR_TYPES[uint32], SCALAR_TYPES[uint64]


class TensorDesc:
    """One tensor of a list, as `ListTensorDesc.get_desc` fills it in."""

    def __init__(self, dtype: DType = float32) -> None:
        self.dtype, self.index = dtype, 0
        self.shape: Sequence[int] = ()
        self.data: GlobalAddress | None = None

    def set_shape_addr(self, shape_ptr: Any) -> None:
        """The shape needs no room of the caller's here."""

    def get_dim(self) -> Any:
        return _UInt64(len(self.shape))

    def get_index(self) -> Any:
        return _UInt64(self.index)

    def get_shape(self, offset: int) -> Any:
        return _UInt64(self.shape[offset])

    def get_data_ptr(self) -> GlobalAddress | None:
        return self.data

    def get_data_obj(self) -> GlobalTensor:
        tensor = GlobalTensor()
        tensor.set_global_buffer(self.data)
        return tensor


class ListTensorDesc:
    """Reads a tuple of tensors that the kernel was given, or CANN's table of shapes and addresses.

    The table is made of 64-bit words: the byte offset of the addresses; for each tensor its rank and its shape; and
    then the addresses.
    """

    def __init__(self, data: Any = (), length: int = 2**32 - 1, shape_size: int = 2**32 - 1) -> None:
        self.init(data)

    def init(self, data: Any, length: int = 2**32 - 1, shape_size: int = 2**32 - 1) -> None:
        self._tensors: tuple[GlobalAddress, ...] | None = data if isinstance(data, tuple) else None
        self._table = GlobalTensor()
        if self._tensors is None:
            self._table.set_global_buffer(replace(data, dtype=uint64))

    def _word(self, place: int) -> int:
        return int(self._table.get_value(place))

    def _entry_words(self) -> int:
        return 1 + max(self._word(1) % 2**32, 1)

    def get_size(self) -> Any:
        return _UInt32((self._word(0) // 8 - 1) // self._entry_words() if self._tensors is None else len(self._tensors))

    def get_data_ptr(self, index: int, dtype: DType) -> GlobalAddress:
        if self._tensors is not None:
            return replace(self._tensors[index], dtype=dtype)
        address = self._word(self._word(0) // 8 + index)
        return GlobalAddress(address, dtype, issue(Op.LOCATE, address))

    def get_desc(self, desc: TensorDesc, index: int) -> None:
        if self._tensors is not None:
            raise UnsupportedError("the shapes of a tuple of tensors are not modelled: pass them in the tiling data")
        entry = 1 + index * self._entry_words()
        desc.shape = [self._word(entry + 1 + axis) for axis in range(self._word(entry) % 2**32)]
        desc.index, desc.data = index, self.get_data_ptr(index, desc.dtype)
