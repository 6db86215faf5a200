"""The process-wide cache of phase one."""

import functools
import os
from collections.abc import Callable, Hashable

from toprope.runtime.plans import Plan

DEFAULT_LIMIT, HIGHEST_LIMIT = 10_000, 10_000_000
MAX_KEY_BYTES = 8192  # of the values that a key may hold


def limit() -> int:
    if os.environ.get("DISABLE_L2_CACHE") == "1":
        return 0
    setting = os.environ.get("ACLNN_CACHE_LIMIT", "")
    return min(int(setting), HIGHEST_LIMIT) if setting.isdecimal() else DEFAULT_LIMIT


def reset() -> None:
    """Empty the cache, and read its settings again."""
    global entry, entry_of_composite
    # An entry is a list that its first user puts the plan in. lru_cache makes that fast and safe across threads.
    entry = functools.lru_cache(limit())(lambda key: [])
    entry_of_composite = (lambda key: []) if "DISABLE_L2_CACHE" in os.environ else entry


entry: Callable[[Hashable], list[Plan]]
entry_of_composite: Callable[[Hashable], list[Plan]]
reset()
