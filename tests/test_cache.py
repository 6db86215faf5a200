import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

import pytest

from toprope.cache import cached_bytes
from toprope.native import jit
from toprope.native.language import Struct, native

CONTENT = bytes(range(256)) * 40


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TOPROPE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_is_built_once():
    assert cached_bytes("kind", "key", lambda: CONTENT) == CONTENT
    assert cached_bytes("kind", "key", pytest.fail) == CONTENT


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[:50] + b"?" + old[51:]])
def test_a_damaged_entry_is_rebuilt(root, damage):
    cached_bytes("kind", "key", lambda: CONTENT)
    entry = root / "kind" / "key"
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached_bytes("kind", "key", lambda: b"rebuilt") == b"rebuilt"
    assert cached_bytes("kind", "key", pytest.fail) == b"rebuilt"


def test_a_cache_that_cannot_be_written_only_costs_time(root):
    root.write_text("a file where the folder should be")
    assert cached_bytes("kind", "key", lambda: CONTENT) == CONTENT


def builder_of_entry(_):
    return cached_bytes("kind", "key", lambda: time.sleep(0.1) or b"%d" % os.getpid())


def test_of_many_processes_only_one_builds():
    with ProcessPoolExecutor(6, multiprocessing.get_context("fork")) as pool:
        assert len(set(pool.map(builder_of_entry, range(6)))) == 1


def test_native_code_is_rebuilt_when_a_constant_or_a_struct_from_elsewhere_changes():
    def fingerprint(limit, *fields):
        pair = type(Struct)("Pair", (Struct,), {"__annotations__": dict.fromkeys(fields, int)})
        scope = {"LIMIT": limit, "Pair": pair, "__name__": "somewhere"}
        exec("def f(pair: Pair) -> int: return pair.a + LIMIT", scope)
        return jit.fingerprint(native(scope["f"]))

    assert fingerprint(1, "a", "b") == fingerprint(1, "a", "b")
    assert len({fingerprint(1, "a", "b"), fingerprint(2, "a", "b"), fingerprint(1, "b", "a")}) == 3
