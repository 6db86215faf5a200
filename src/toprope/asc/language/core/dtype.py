"""Element types."""

from toprope import asc as KnownTypes
from toprope.dtypes import DType as DataType

__all__ = ["DataType", "KnownTypes"]
