"""Ascend C programs: built with the system compiler, and run on the same engine as Python kernels."""
