"""`pytest --toprope`, and PyTorch's `npu` device, each in a process of its own."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
TESTS = """
import sys
import threading

import asc
import numpy as np
import pytest
from asc.lib.runtime import current_platform


@asc.jit
def fill(address, count: int, local_size: int = 64):
    y, tile = asc.GlobalTensor(), asc.LocalTensor(asc.DataType("float32"), asc.TPosition.VECOUT, 0, local_size)
    y.set_global_buffer(address)
    asc.duplicate(tile, 1, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y, tile, count)


def test_clean():
    fill[1](y := np.zeros(64, np.float32), 64)
    assert y.all() and "torch" not in sys.modules and current_platform() == "Ascend910B3"


def test_faulty():
    fill[1](np.zeros(8, np.float32), 64)


def test_in_a_thread():
    thread = threading.Thread(target=test_faulty)
    thread.start()
    thread.join()


def test_suppressed():
    fill[1](np.zeros(64, np.float32), 63)


@pytest.mark.expect_finding("out-of-bounds")
def test_expected():
    fill[1](y := np.zeros(8, np.float32), 64)
    assert y.all()


@pytest.mark.expect_finding("deadlock")
def test_expected_and_fatal():
    asc.jit(lambda: asc.wait_flag(asc.HardEvent.V_S, 0))[1]()


@pytest.mark.expect_finding("race")
def test_expected_but_absent():
    fill[1](np.zeros(64, np.float32), 64)


@pytest.mark.expect_finding("out-of-bounds")
def test_expected_among_others():
    fill[2](np.zeros(8, np.float32), 64)


@pytest.mark.expect_finding("out-of-bounds")
def test_expected_but_asserts():
    fill[1](np.zeros(8, np.float32), 64)
    assert False
"""
ON_NPU = """
import asc
import {first}
import torch, torch_npu


@asc.jit
def mark(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    tensor.set_value(0, 7)


torch.manual_seed(0)
assert torch.npu.is_available() and torch_npu.npu.device_count() == 1
torch.npu.set_device(0)
host = torch.zeros(8)
for moved in (host.npu(), host.to("npu:0"), host.to(torch.device("npu"), torch.float32), host.to(device="npu")):
    mark[1](moved.to("npu"))
    torch.npu.synchronize()
    assert (moved[0], host[0], moved.is_npu, host.is_npu) == (7, 0, True, False)
result = torch.zeros_like(torch.randn(8, device="npu") + 1)
before = result.cpu()
mark[1](result[4:].npu())
assert (result[4], before[4], before.is_npu, host.copy_(result).is_npu) == (7, 0, False, False)
assert torch.as_tensor([1.0], device="npu").numpy().tolist() == [1]
layer = torch.nn.Linear(8, 2).to("npu")
layer(result).sum().backward()
assert layer.weight.grad[0, 4] == 7
torch_npu.npu_fusion_attention
"""


def python(folder, *arguments):
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def run_pytest(folder, *options):
    (folder / "conftest.py").write_text("from asc.runtime import config\n")
    (folder / "test_kernels.py").write_text(TESTS)
    return python(folder, "-m", "pytest", "-p", PROJECT["entry-points"]["pytest11"]["toprope"], "-v", *options)


def test_findings_fail_tests_unless_they_are_expected(tmp_path):
    output = run_pytest(tmp_path, "--toprope", "--toprope-soc=910b3", "--toprope-suppress=dropped-tail").stdout
    passed, failed = (re.findall(rf"::test_(\w+) {verdict}", output) for verdict in ("PASSED", "FAILED"))
    assert passed == ["clean", "suppressed", "expected", "expected_and_fatal"]
    assert failed == ["faulty", "in_a_thread", "expected_but_absent", "expected_among_others", "expected_but_asserts"]
    assert all(text in output for text in ("error[out-of-bounds]", "no finding of code race", "[cross-core-race]"))
    assert "launch.py" not in output.split("_ test_faulty _")[1].split("_ test_in_a_thread _")[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "No module named 'asc'"), (["--toprope", "--toprope-suppress=races"], "no finding has the code 'races'")],
)
def test_the_plugin_is_off_by_default_and_checks_its_options(tmp_path, options, message):
    result = run_pytest(tmp_path, *options)
    assert (result.returncode, message in result.stderr) == (pytest.ExitCode.USAGE_ERROR, True)


@pytest.mark.parametrize("first", ["torch.nn", "torch_npu"])
def test_the_npu_device_is_the_cpu(tmp_path, first):
    (tmp_path / "program.py").write_text(ON_NPU.format(first=first))
    result = python(tmp_path, "-m", "toprope", "run", "program.py")
    assert (result.returncode, "torch_npu.npu_fusion_attention is not modelled" in result.stderr) == (3, True), result
