"""Native code from Python: structs that both sides share, Numba to compile functions, and LLVM to load them."""
