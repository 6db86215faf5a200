"""Operator folders, on the small repository beside this file."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toprope
from toprope.cxx.api.tiling_keys import Parameter, Template
from toprope.cxx.folders.conditions import for_device
from toprope.cxx.folders.layout import Folder
from toprope.errors import BuildError, UsageError
from toprope.programs import run_program
from toprope.runtime import operators

REPOSITORY = Path(__file__).with_name("repository")
SCALE, SUM_LIST, CLAMP = (REPOSITORY / "math" / name for name in ("scale", "sum_list", "clamp"))


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(operators, "_registry", dict(operators._loaded_registry()))


@pytest.fixture(scope="module")
def scale():
    return toprope.load_operator(SCALE)


@pytest.fixture(scope="module")
def sum_list():
    return toprope.load_operator(SUM_LIST)


@pytest.fixture
def run(capfd):
    def run(path, *arguments):
        with toprope.session(raises=False) as session:
            session.status = run_program([path], arguments, [], [])
        session.out, session.err = capfd.readouterr()
        return session

    return run


def test_a_folder_is_an_operator_like_any_other(scale):
    x = np.arange(3000, dtype=np.float32).reshape(3, 1000)
    np.testing.assert_array_equal(scale(x, 3, plus_one=True), x * 3 + 1)
    np.testing.assert_array_equal(scale(x.T, factor=-1, plus_one=True), 1 - x.T)
    np.testing.assert_array_equal(scale(small := np.arange(5, dtype=np.float16)), small * 2)
    assert scale.prepare(x).workspace_size == 4096
    assert [choice["x"].name for choice in scale.definition.combinations()] == ["float32", "float16"]


def test_loading_registers():
    assert toprope.load_operator(SCALE) is toprope.find_operator("aclnnScale")
    with pytest.raises(UsageError, match="has no operator Other; name one of scale"):
        toprope.load_operator(SCALE, "Other")
    with pytest.raises(UsageError, match="not an operator folder"):
        toprope.load_operator(REPOSITORY)


def test_shape_inference_and_tiling_run_alone(scale):
    x = toprope.Tensor.at(0, (5, 500), "float16")
    assert (scale.infer(x).shape, scale.infer(x).dtype.name) == ((5, 500), "float16")
    tiling = scale.tile(x, 0.5)
    assert (tiling.cores, tiling.key, struct.unpack("IIf", tiling.data)) == (3, 1 | 1 << 8, (2500, 1024, 0.5))


def test_a_failed_tiling_says_what_it_logged(scale):
    with pytest.raises(toprope.AclError, match=r"50000 elements need more than 48 cores[\s\S]*scale.cpp:12") as refused:
        scale(np.zeros(50000, np.float32))
    assert refused.value.code == 561002


def test_a_kernel_that_is_not_selected_is_not_built(scale):
    with pytest.raises(toprope.AclError, match="PLUS_ONE = 1, which no ASCENDC_TPL_ARGS_SEL selects"):
        scale(np.zeros(8, np.float16), plus_one=True)


def test_a_chip_without_a_configuration_is_refused(scale):
    with toprope.session(soc="Ascend910_9391"), pytest.raises(toprope.AclError, match="defined for ascend910b"):
        scale(np.zeros(8, np.float32))


def test_host_macros_lists_and_tiling_keys(sum_list):
    xs = list(np.arange(-9, 9, dtype=np.int32).reshape(3, 6))
    terms = np.array(xs) * [[3], [-1], [2]]
    np.testing.assert_array_equal(sum_list(xs, None, [100], [3, -1, 2]), 100 + terms.sum(0))
    floats = [x.astype(np.float32) for x in xs]
    np.testing.assert_array_equal(sum_list(floats, None, [9], [3, -1, 2], "max"), np.maximum(terms.max(0), 9))


def test_the_layout_of_host_macros_and_the_indices_of_inputs(sum_list):
    xs = [np.zeros(6, np.float32)] * 2
    tiling = sum_list.tile(xs, None, [-5], [7, 8])
    assert struct.unpack("=H6xBx4h6xq", tiling.data) == (6, 2, 7, 8, 0, 0, -5)
    assert tiling.workspace == 192 * 1024 + 8
    assert sum_list.tile(xs, np.zeros(1, np.int8), [-5], [7, 8]).workspace == 192 * 1024 + 1


def test_a_tiling_key_that_the_kernel_lacks(sum_list):
    with pytest.raises(toprope.AclError, match="the tiling key is 30"):
        sum_list([np.zeros(6, np.float32)], None, [0], [1], "min")


def test_a_configuration_changes_parameters(sum_list):
    with toprope.session(soc="Ascend910_9391"), pytest.raises(toprope.AclError, match="x is int32, but must be"):
        sum_list.tile([np.zeros(6, np.int32)], None, [0], [1])


def test_code_for_other_chips_fails_only_if_called(sum_list):
    with pytest.raises(BuildError, match="optiling::TileFor950"):
        sum_list.tile([np.zeros(6, np.int32)], None, [0], [1], "950")


def test_a_division_by_zero_in_tiling_is_a_finding(sum_list):
    with pytest.raises(toprope.KernelError, match=r"tiling of SumList divides[\s\S]*count / weights"):
        sum_list.tile([np.zeros(6, np.int32)], None, [0], [])


def test_an_aicpu_folder():
    np.testing.assert_array_equal(toprope.load_operator(CLAMP)(np.arange(4, dtype=np.float32), 1.5), [0, 1, 1.5, 1.5])


def test_auto_sync_follows_the_configuration_and_edits_are_seen(tmp_path):
    folder = shutil.copytree(REPOSITORY, tmp_path / "my 算子") / "math/scale"
    (folder / "op_kernel/CMakeLists.txt").write_text("add_kernel_sources(COMPUTE_UNITS ascend910b AUTO_SYNC false)")
    x = np.ones(8, np.float32)
    with pytest.raises(toprope.KernelError) as failure:
        toprope.load_operator(folder)(x, plus_one=True)
    assert [(site.file, site.line) for site in failure.value.findings[0].sites[:2]] == [
        (str(folder / "op_kernel/scale.cpp"), line) for line in (12, 13)
    ]
    kernel = folder / "op_kernel/scale.cpp"
    kernel.write_text(kernel.read_text().replace("if (PLUS_ONE)", "AscendC::PipeBarrier<PIPE_V>(); if (PLUS_ONE)"))
    np.testing.assert_array_equal(toprope.load_operator(folder)(x, plus_one=True), 3)


@pytest.mark.parametrize(
    ("cmake", "listed", "auto_sync"),
    [
        ("", {}, True),
        ("", {"auto_sync": False, "compute_units": ["ascend910b"]}, False),
        ("", {"auto_sync": False, "compute_units": ["ascend950"]}, True),
        ("", {"auto_sync": {"ascend910b": False, "ascend950": True}}, False),
        ("add_kernel_sources(COMPUTE_UNITS ascend950 AUTO_SYNC false)", {}, True),
        ("# add_kernel_sources(AUTO_SYNC false)", {}, True),
        ("add_kernel_sources(AUTO_SYNC true)", {"auto_sync": False}, True),
        ('set(CHIPS "ascend910b" x)\r\nadd_kernel_sources(\r\n COMPUTE_UNITS ${CHIPS}\r\n AUTO_SYNC FALSE)', {}, False),
        ("add_ops_compile_options(ALL OPTIONS --cce-auto-sync=off)", {}, False),
        ("npu_op_kernel_options(kernels Other OPTIONS --cce-auto-sync=off)", {}, True),
    ],
)
def test_where_auto_sync_is_set(tmp_path, cmake, listed, auto_sync):
    files = {
        "common/inc/empty.h": "",
        "math/op/op_kernel/CMakeLists.txt": cmake,
        "scripts/kernel/binary_config/ascendc_config.json": json.dumps([{"name": "Op", **listed}]),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text, "utf-8-sig")
    assert Folder.at(tmp_path / "math/op").kernel_settings("Op", "ascend910b").auto_sync is auto_sync


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("ifdef __CCE_KT_TEST__", "else"),
        ("ifndef __CCE_KT_TEST__", "then"),
        ("if __CCE_AICORE__ >= 220 && !(defined(__NPU_ARCH__) && (__NPU_ARCH__ == 3003 || \\\n OTHER))", "then else"),
        ("if defined(__CCE_AICORE__) && (__CCE_AICORE__ == 310) && OTHER", "else"),
        ("if OTHER(1) || __NPU_ARCH__ != 3510", "then"),
        ("if ORIG_DTYPE_X == DT_FLOAT", "then else"),
    ],
)
def test_only_branches_that_are_surely_dead_are_ignored(condition, kept):
    code = f"#{condition}\nthen\n#if 0\nnested\n#endif\n#else\nelse\n#endif\nafter"
    assert for_device(code).split() == [*kept.split(), "after"]


@settings(derandomize=True, max_examples=30)
@given(st.sampled_from([0, 1, 2, 7, 8, 40]), st.sampled_from([0, 27]), st.integers(0, 1))
def test_a_key_gives_back_its_arguments(size, dtype, flag):
    declared = [["UINT", "size", 3, 2, 2, 0, 2, 7, 8, 40], ["DATATYPE", "T", 8, 0, 27], ["BOOL", "flag", 1, 0, 1]]
    template = Template(list(map(Parameter.parse, declared)), [])
    assert template.decode(template.encode([size, dtype, flag])) == {"size": size, "T": dtype, "flag": flag}


def test_an_example_runs_through_handwritten_op_api_code(run):
    x = np.arange(1, 7).reshape(3, 2).T
    sizes = []
    for factor in (3, -3):
        result = run(SCALE, str(factor))
        size, *rows = result.out.splitlines()
        assert (result.status, result.findings) == (0, [])
        assert [list(map(int, row.split())) for row in rows] == [
            (one * factor + one.sum(0)).ravel().tolist() for one in (x, 10 * x)
        ]
        assert [launch.kernel for launch in result.launches].count("scale") == 2
        sizes.append(int(size))
    assert sizes[0] < sizes[1]  # the second is GetLinearWorkspaceSize, which reuses nothing


def test_nested_calls_share_out_one_workspace(run):
    result = run(SUM_LIST)
    assert (result.status, result.out, result.findings) == (0, "2 8 10\n", [])
    assert [launch.kernel for launch in result.launches] == ["sum_list", "Clamp", "Clamp"]


def test_a_check_macro_names_its_line(run):
    result = run(SCALE / "examples/test_aclnn_scale.cpp", "3", "1")
    assert (result.status, result.out) == (7, "refused 161002: out is [1, 3], not [2, 3]\n")
    assert "aclnn_scale.cpp:19: out is" in result.err


def test_a_dsa_task_is_refused_by_name(run):
    with pytest.raises(toprope.UnsupportedError, match="l0op::DSARandomUniform is a DSA task"):
        run(SCALE, "0")


@pytest.mark.skipif(not Path("/usr/include/gtest").is_dir(), reason="needs GoogleTest")
@pytest.mark.parametrize(
    ("case", "status", "codes"),
    [("Right", 0, set()), ("Short", 1, set()), ("Overrun", 0, {"out-of-bounds", "overread"})],
)
def test_kernel_unit_tests(run, case, status, codes):
    result = run(SCALE / "tests", f"--gtest_filter=Scale.{case}")
    assert (result.status, {finding.code for finding in result.findings}) == (status, codes)
    assert len(result.launches) == 1
