"""Structs."""

from toprope.asc.structs import Field, Struct, StructField

__all__ = ["Field", "Struct", "StructField"]
