"""Element types."""

from toprope import asc as KnownTypes
from toprope.asc.datatype import DataType

__all__ = ["DataType", "KnownTypes"]
