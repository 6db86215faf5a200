"""Cases files, `--set`, and the choice of dtypes."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toprope import AiCpu, Attr, Input, OpDef, Operator, Output, sweep
from toprope.errors import UsageError
from toprope.testing.cases import choices, parse_shape, select
from toprope.testing.settings import assignment, parse_assignments
from toprope.testing.shapes import changes_of

CASES = """\
# 测试用例
reference = "golden.py"
dtype = "fp32"
mode = "sum"
index.range = [0, 2]

[[case]]
name = "small"
x = [3, 4]
index = [5]

[[case]]
x = { shape = [4, 2], range = [1, 2] }
index = { values = [3, 0] }
mode = "max"
"""


def take(x, index, y, mode):
    y[...] = getattr(np, mode)(x[index], axis=1)


TAKE = Operator(
    OpDef(
        "Take",
        [Input("x", ("float16", "float32")), Input("index", ("int32", "int32"))],
        [Output("y", ("float16", "float32"))],
        [Attr("mode", str)],
        infer_shape=lambda context: [context["index"].shape],
        aicpu=AiCpu(take),
    )
)


def run(content=CASES, **options):
    Path("tests").mkdir(exist_ok=True)
    Path("tests/golden.py").write_text("def take(x, index, mode): return getattr(x[index], mode)(1)")
    Path("tests/cases.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return sweep(TAKE, cases="tests/cases.toml", jobs=0, **options)


@pytest.mark.parametrize(
    "content",
    [
        CASES,
        CASES.replace("\n", "\r\n").encode("utf-8-sig"),
        CASES.replace("\n", "\r"),
        CASES.encode("gbk"),
        CASES.replace("fp32", "DT_FLOAT").replace("\n", " \n\n\t").rstrip(),
    ],
)
def test_a_cases_file(content):
    verdict = run(content)
    assert verdict.passed, verdict
    names = [str(result.case) for result in verdict.results if result.worst]
    assert names == ["float32 x[4, 2] index[2] (case 2)", "float32 x[3, 4] index[5] (small)"]


def test_one_case_of_a_file_is_chosen_by_number_or_name():
    for only in (1, "small"):
        verdict = run(only=[only])
        (result,) = verdict.results
        assert verdict.command_for(result) == "toprope test take --cases tests/cases.toml --case 1 --dtype float32"


def test_n_is_swept():
    verdict = run(CASES.replace("x = [3, 4]\nindex = [5]", 'x = [3, "2*n"]\nindex = [7]'), only=[1])
    assert verdict.passed, verdict
    assert {(3, 0), (3, 2), (3, 14), (3, 2000)} < {result.case.shapes["x"][0] for result in verdict.results}
    (one,) = run(CASES.replace("x = [3, 4]", 'x = [3, "n"]'), only=[1], shapes=[9]).results
    assert one.case.shapes == {"x": [(3, 9)], "index": [(5,)]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x = [3, 4]", "x = [3, 4", "is not valid TOML"),
        ("x = [3, 4]", "X = [3, 4]", "case 1: X: Take has nothing of that name; did you mean x?"),
        ("x = [3, 4]", "x = [3, -4]", "case 1: x: a shape holds whole numbers"),
        ("x = [3, 4]", "x = [0.5, 4]", "data goes in {values = [...]}"),
        ("x = [3, 4]", "x = false", "it is required"),
        ("x = [3, 4]", "x.dims = [3]", "a tensor has nothing of that name"),
        ("x = [3, 4]", "reference = 'a.py'", "belongs at the top"),
        ("[1, 2]", "[2, 1]", "case 2: x: a range is [lowest, highest]"),
        ("values = [3, 0]", "values = [[3], 0]", "lists of numbers with equal lengths"),
        ("values = [3, 0]", "values = [3, 0], shape = [3]", "2 values do not fill the shape [3]"),
        ('mode = "max"', "mode = 1", "attribute mode must be str"),
        ('mode = "sum"', "", "needs a value for its attribute mode"),
        ('mode = "sum"', 'mode = "sum"\nrtol = "1%"', "a tolerance is a number"),
        ('"fp32"', '"int8"', "no dtypes that match int8"),
    ],
)
def test_a_faulty_cases_file_is_named(old, new, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        run(CASES.replace(old, new))


def test_values_that_do_not_fit_are_not_wrapped():
    verdict = run(CASES.replace("values = [3, 0]", "values = [0.5, 0]"), only=[2])
    assert (verdict.exit_status, verdict.results[0].reason) == (2, "the values of index do not fit int32")


def test_assignments():
    given = ["x=[4, n,2*n]", "mode=mean", "keep=True", "eps=1e-5", "p=inf", "y.range=[0,1]", "y.shape=[]"]
    assert parse_assignments(given) == {
        "x": [4, "n", "2*n"],
        "mode": "mean",
        "keep": True,
        "eps": 1e-5,
        "p": float("inf"),
        "y": {"range": [0, 1], "shape": []},
    }


PLAIN = st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.sampled_from(["[n]", "\x7f"])


@settings(derandomize=True, max_examples=60, database=None)
@given(st.recursive(PLAIN, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("abc"), inner)))
def test_a_printed_assignment_reads_back(value):
    assert parse_assignments([assignment("x", value)]) == {"x": value}


@pytest.mark.parametrize("text", ["4,100", "4x100", "[4, 100]", "(4, 100,)", " 4 X 100 "])
def test_shapes_as_people_type_them(text):
    assert parse_shape(text) == (4, 100)


def test_each_label_selects_its_own_dtypes():
    inputs = [Input("x", ("float16", "float16", "float32")), Input("like", follows="x")]
    listed = choices(OpDef("Cast", inputs, [Output("y", ("int8", "float32", "int8"))], aicpu=AiCpu(print)))
    assert [choice.label for choice in listed] == ["x=float16,y=int8", "x=float16,y=float32", "x=float32,y=int8"]
    assert [select(listed, [choice.label]) for choice in listed] == [[choice] for choice in listed]
    assert select(listed, ["FP16"]) == listed[:2]


def test_many_free_inputs_change_dtype_together():
    inputs = [Input(f"x{number}", any_dtype=("float16", "float32", "int8")) for number in range(12)]
    listed = choices(OpDef("Sum", inputs, [Output("y", follows="x0")], aicpu=AiCpu(print)))
    assert [choice.label for choice in listed] == ["float16", "float32", "int8"]


@settings(derandomize=True, max_examples=50, database=None)
@given(st.sets(st.integers(2, 10**6), max_size=8))
def test_every_change_of_a_tiling_is_found(steps):
    assert changes_of(lambda size: sum(size >= step for step in steps), 10**6) == sorted(steps)


def test_a_bare_dtype_is_that_of_the_first_input_that_varies():
    inputs = [Input("sizes", ("int64", "int64")), Input("x", ("float16", "float32"))]
    listed = choices(OpDef("Pool", inputs, [Output("y", follows="x")], aicpu=AiCpu(print)))
    assert [choice.label for choice in select(listed, ["float32"])] == ["float32"]
