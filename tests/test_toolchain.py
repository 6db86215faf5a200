import ctypes
import subprocess
import sys

import pytest

from toprope.errors import BuildError, UsageError
from toprope.toolchain import CompileError, Unit, build_library

ANSWER = '#include "value.h"\nextern "C" int answer() { return VALUE; }\n'


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOPROPE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "算子 $1 #2"
    folder.mkdir()
    (folder / "value.h").write_text("#define VALUE 1\n")
    (folder / "a.cpp").write_text(ANSWER)
    return folder / "a.cpp"


def answer(path, **settings):
    return ctypes.CDLL(str(build_library([Unit(path, **settings)]))).answer()


def test_a_build_is_reused_until_a_header_or_flag_changes(source):
    assert build_library([Unit(source)]) == build_library([Unit(source)])
    assert answer(source) == 1
    source.with_name("value.h").write_text("#ifndef VALUE\n#define VALUE 2\n#endif\n")
    assert answer(source) == 2
    assert answer(source, defines=["VALUE=3"]) == 3


def test_a_new_header_that_hides_another_is_noticed(source, tmp_path):
    source.with_name("value.h").rename(tmp_path / "value.h")
    assert answer(source, include_dirs=[tmp_path]) == 1
    source.with_name("value.h").write_text("#define VALUE 2\n")
    assert answer(source, include_dirs=[tmp_path]) == 2


def test_a_prelude_is_precompiled_and_followed(tmp_path):
    prelude = tmp_path / "first.h"
    for value in (4, 5):
        prelude.write_text(f"constexpr int value = {value};\n")
        assert answer(tmp_path / "made.cpp", text='extern "C" int answer() { return value; }', prelude=prelude) == value


def test_a_rewrite_sees_the_headers(source):
    assert answer(source, rewrite=lambda text: text.replace("return 1", "return 7")) == 7


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk"])
def test_files_as_windows_saves_them(source, encoding):
    comment = "// 加法運算誠\n"  # in GBK this ends in a backslash
    for path in (source, source.with_name("value.h")):
        path.write_text(comment + path.read_text(), encoding=encoding, newline="\r\n")
    assert answer(source) == 1


def test_utf16_is_refused_by_name(source):
    source.write_text(ANSWER, encoding="utf-16")
    with pytest.raises(UsageError, match="UTF-16"):
        answer(source)


@pytest.mark.parametrize("victim", ["library.so", "unit.o", "record"])
def test_a_damaged_entry_is_rebuilt(source, cache, victim):
    build_library([Unit(source)])
    for path in cache.rglob(victim):
        path.write_bytes(path.read_bytes()[:20])
    assert answer(source) == 1


def test_a_cache_that_cannot_be_written_only_costs_time(source, cache):
    cache.write_text("a file, not a folder")
    assert answer(source) == 1


def test_processes_share_one_build(source):
    script = "import sys, pathlib, toprope.toolchain as t; print(t.build_library([t.Unit(pathlib.Path(sys.argv[1]))]))"
    runs = [subprocess.Popen([sys.executable, "-c", script, source], stdout=subprocess.PIPE) for _ in range(3)]
    (product,) = {run.communicate()[0] for run in runs}
    assert ctypes.CDLL(product.decode().strip()).answer() == 1


def test_a_compile_error_names_the_line(source):
    source.write_text("int fine;\nint broken = missing;\n")
    with pytest.raises(CompileError, match=r"(?s)a.cpp does not compile.*算子 \$1 #2/a.cpp:2:.*missing"):
        answer(source)


def test_a_missing_compiler_is_named(source, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(BuildError, match=r"no C\+\+ compiler: no-such-compiler"):
        answer(source)
