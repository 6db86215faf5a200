"""The bridge and generated declarations, with Python functions that stand for an API."""

import sys
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

from toprope.cxx import bridge
from toprope.cxx.declarations import Header
from toprope.cxx.headers import include_dir
from toprope.dtypes import float32
from toprope.toolchain import CompileError, Unit, build_library

probe = sys.modules["toprope.cxx.probe"] = ModuleType("probe")
probe.functions, probe.calls = {}, []
probe.keep = probe.functions.__setitem__
probe.header = header = Header("probe.header")


class Colour(IntEnum):
    RED = 1
    BLUE = 4


@dataclass
class Box:
    is_open: bool
    inner_size: int
    sides: list


header.text("template <> inline constexpr int toprope::dtype_code<float> = 0;")
header.enum(Colour)
header.struct("Box", Box, "bool isOpen = true; int64_t innerSize; uint16_t sides[3]", required=0)
header.function(
    "template <typename dtype, bool fast = false> void Paint(dtype shade, Colour colour, int, "
    "[Box box], [const char* note])",
    lambda **arguments: probe.calls.append(arguments),
)
header.function(
    "double Split(const int64_t items[count], size_t count, out int64_t* first, out Box& rest)",
    lambda items, count: (sum(items) / count, items[0], Box(False, count, items[1:])),
)

SOURCE = """
#include <stdexcept>
#include <string>
#include <vector>
using toprope::Object;
struct Node : Object { int64_t value() const { return get("value"); } };

static bool keep = [] {
    auto keep = [](const char* name, auto function) { toprope::call("probe.keep", name, +function); };
    keep("values", [](Object take) {
        return take(-1, ~0ull, 0.5f, true, "text", std::string("算子"), nullptr,
                    std::vector<std::vector<int>>{{1}, {2, 3}});
    });
    keep("join", [](std::vector<std::string> words, int count) { return words[0] + words[1] + std::to_string(count); });
    keep("node", [](const Node* node) { node->set("value", node->value() + 1); return node; });
    keep("swallow", [](Object fail) { try { fail(); } catch (...) {} return 1; });
    keep("throw", [] { throw std::runtime_error("no tiling"); });
    keep("paint", [] {
        Paint(0.25f, Colour::BLUE, 9);
        Paint<float, true>(1, Colour::RED, 9, {false, -7, {1, 2, 3}}, "wet");
    });
    keep("split", [] {
        int64_t items[] = {3, 4, 5, 6}, first;
        Box rest;
        double mean = Split(items, 4, &first, rest);
        return std::vector<double>{mean, double(first), double(rest.innerSize), double(rest.sides[2])};
    });
    return true;
}();
"""


def load(text):
    return bridge.load(build_library([Unit(Path("/probe.cpp"), header.render() + text, include_dirs=[include_dir()])]))


@pytest.fixture(scope="module")
def cxx():
    load(SOURCE)
    return probe.functions


def test_values_cross_in_both_directions(cxx):
    assert cxx["values"](lambda *args: args) == (-1, 2**64 - 1, 0.5, True, "text", "算子", None, [[1], [2, 3]])
    assert cxx["join"](["a", "é"], 3) == "aé3"


def test_a_handle_is_the_object_until_released(cxx):
    node = SimpleNamespace(value=1)
    assert cxx["node"](node) is node
    assert node.value == 2
    address = bridge.handle(node)
    assert bridge.target(address) is node
    bridge.release(node)
    with pytest.raises(KeyError):
        bridge.target(address)


def test_cxx_cannot_swallow_a_python_error(cxx):
    with pytest.raises(ZeroDivisionError):
        cxx["swallow"](lambda: 1 / 0)
    with pytest.raises(bridge.ProgramError, match="no tiling"):
        cxx["swallow"](cxx["throw"])
    assert cxx["swallow"](lambda: 0) == 1


def test_declared_parameters_arrive_by_keyword(cxx):
    cxx["paint"]()
    assert probe.calls == [
        {"dtype": float32, "fast": False, "shade": 0.25, "colour": Colour.BLUE},
        {
            "dtype": float32,
            "fast": True,
            "shade": 1,
            "colour": Colour.RED,
            "box": Box(False, -7, [1, 2, 3]),
            "note": "wet",
        },
    ]


def test_declared_results_are_written_back(cxx):
    assert cxx["split"]() == [4.5, 3, 4, 6]


def test_an_error_in_a_static_initialiser_is_raised_by_the_load():
    with pytest.raises(AttributeError, match="absent"):
        load('static auto found = toprope::find("probe.absent");')


def test_an_undefined_function_is_a_build_error():
    with pytest.raises(CompileError, match=r"undefined reference to 'helper\(int\)'"):
        load("int helper(int); int use() { return helper(1); }")
