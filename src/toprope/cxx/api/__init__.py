"""CANN's C and C++ functions, declared over their Python implementations. Each module's `header` is generated."""
