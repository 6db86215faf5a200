"""The engine's native half. Every function here is compiled by Numba; `issue.issue` is the way in."""
