"""Sweeps, tuning and templates: the work behind `toprope test`, `tune` and `new`."""
