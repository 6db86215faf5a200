"""pyasc's name for the class of element types."""

from abc import ABC

from toprope.dtypes import DType, as_dtype


class DataType(ABC):  # noqa: B024
    """`DataType("int32")` is `asc.int32`, and every element type counts as an instance."""

    def __new__(cls, name: str) -> DType:  # type: ignore[misc]
        return as_dtype(name)


DataType.register(DType)
