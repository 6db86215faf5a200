"""The instruction set: one entry for each instruction, and its lowering to LLVM."""

# Entries are numbered as they are made, and compiled C++ holds the numbers, so they are always made in this order.
from toprope.isa import gathers, lanewise, layouts, reductions, sorting

__all__ = ["gathers", "lanewise", "layouts", "reductions", "sorting"]
