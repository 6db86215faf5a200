"""The instruction set: one entry for each instruction, and its lowering to LLVM."""
