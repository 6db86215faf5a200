import json
import shutil

import numpy as np
import pytest
from runtime.host_kernels import adder

import toprope
from toprope import AclError, AiCpu, Attr, Input, KernelError, OpDef, Operator, Output
from toprope.errors import UsageError
from toprope.runtime.aicpu_library import CONFIG_FILE, LIBRARY_FOLDER, PATH_VARIABLE

SOURCE = """
#include "cpu_kernel.h"
#include "cpu_kernel_utils.h"
#include "utils/kernel_util.h"
namespace aicpu {
struct Affine : CpuKernel {
    uint32_t Compute(CpuKernelContext& ctx) override {
        KERNEL_HANDLE_ERROR(NormalCheck(ctx, 2, 1), "too few tensors");
        Tensor *x = ctx.Input(0), *bias = ctx.Input(1), *y = ctx.Output(0);
        KERNEL_CHECK_FALSE(x->GetDataType() == DT_FLOAT, KERNEL_STATUS_PARAM_INVALID, "no %s",
                           DTypeStr(x->GetDataType()).c_str());
        if (ctx.GetAttr("missing") || ctx.Input(2) || x->GetDataSize() != 4 * x->NumElements()) return 2;
        float scale = ctx.GetAttr("scale")->GetFloat() * (ctx.GetAttr("sign")->GetString() == "minus" ? -1 : 1);
        auto steps = ctx.GetAttr("steps")->GetListInt();
        int64_t columns = x->GetTensorShape()->GetDimSize(1);
        return CpuKernelUtils::ParallelFor(ctx, x->NumElements(), 1, [&](int64_t start, int64_t end) {
            for (int64_t i = start; i < end; ++i)
                ((float*)y->GetData())[i] = ((float*)x->GetData())[i] * scale + steps[i % columns] + EXTRA
                                            + (bias ? *(float*)bias->GetData() : 0);
        });
    }
};
struct Positive : CpuKernel {
    uint32_t Compute(CpuKernelContext& ctx) override {
        float *x = (float*)ctx.Input(0)->GetData(), *y = (float*)ctx.Output(0)->GetData();
        float* end = std::copy_if(x, x + ctx.Input(0)->NumElements(), y, [](float value) { return value > 0; });
        ctx.Output(0)->GetTensorShape()->SetDimSizes({end - y});
        return KERNEL_STATUS_OK;
    }
};
REGISTER_CPU_KERNEL("Affine", Affine);
REGISTER_CPU_KERNEL("Positive", Positive);
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def affine(kernel_so="libmine.so", name="Affine"):
    inputs = [Input("x", ["float32", "int32"], auto_contiguous=True), Input("bias", optional=True)]
    attrs = [Attr("scale", float, 2.0), Attr("sign", str, "plus"), Attr("steps", list[int], [0, 0, 0])]
    settings = AiCpu(kernel_so=kernel_so, extra={"opInfo.workspaceSize": "100"})
    return Operator(OpDef(name, inputs, [Output("y", follows="x")], attrs, aicpu=settings))


def positive(settings):
    return Operator(OpDef("Positive", [Input("x")], [Output("y", follows="x", data_dependent=True)], aicpu=settings))


def build(folder, extra=0):
    folder.mkdir(exist_ok=True)
    (folder / "kernels.cpp").write_text(SOURCE)
    operators = [affine(), positive(AiCpu(kernel_so="libmine.so"))]
    return toprope.build_aicpu_library(operators, folder / "kernels.cpp", folder, defines=[f"EXTRA={extra}"])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vendor")
    build(folder)
    return folder


@pytest.fixture
def package(built, monkeypatch):
    monkeypatch.setenv(PATH_VARIABLE, f"{built}/absent::{built}")
    return built


def test_library_is_built_found_and_run(package):
    assert np.array_equal(affine()(X), 2 * X)
    assert np.array_equal(affine()(X, np.float32([10]), 0.5, "minus", [1, 2, 3]), -0.5 * X + [11, 12, 13])
    info = json.loads((package / CONFIG_FILE).read_text())["Affine"]["opInfo"]
    assert (info["kernelSo"], info["userDefined"], info["workspaceSize"]) == ("libmine.so", "True", "100")


def test_kernel_statuses_are_raised(package, capfd):
    with pytest.raises(AclError, match=r"status 1 \(invalid parameter\)") as refused:
        affine()(X.astype(np.int32))
    assert refused.value.code == 361001
    with pytest.raises(AclError, match=r"status 2 \(inner error\)"):
        affine(name="Unknown")(X)
    assert {"no DT_INT32", "no REGISTER_CPU_KERNEL for Unknown"} <= {
        line[line.rindex("no ") :] for line in capfd.readouterr().err.splitlines()
    }


def test_wrong_name_lists_folders_and_near_misses(package):
    with pytest.raises(AclError) as refused:
        affine("libMines.so", "Other")(X)
    searched, near = refused.value.message.split("Near misses:")
    assert refused.value.code == 561003
    assert str(package / "absent" / LIBRARY_FOLDER) in searched
    assert str(package / LIBRARY_FOLDER / "libmine.so") in near


def test_unset_path_and_unloadable_library(tmp_path, monkeypatch):
    monkeypatch.delenv(PATH_VARIABLE, raising=False)
    with pytest.raises(AclError, match="561107"):
        affine()(X)
    (tmp_path / LIBRARY_FOLDER).mkdir(parents=True)
    (tmp_path / LIBRARY_FOLDER / "libmine.so").write_text("not a library")
    monkeypatch.setenv(PATH_VARIABLE, str(tmp_path))
    with pytest.raises(AclError, match="cannot use its library"):
        affine()(X)


def test_first_package_that_lists_the_operator_wins_and_rebuilds_are_seen(built, tmp_path, monkeypatch):
    unreadable, rebuilt = shutil.copytree(built, tmp_path / "a"), shutil.copytree(built, tmp_path / "b")
    (unreadable / CONFIG_FILE).write_text("{")
    monkeypatch.setenv(PATH_VARIABLE, f"{unreadable}:{rebuilt}:{built}")
    operator = affine()
    assert np.array_equal(operator(X), 2 * X)
    build(rebuilt, extra=100)
    assert np.array_equal(operator(X), 2 * X + 100)


def keep_positive(x, y, shapes):
    kept = x[x > 0]
    y.flat[: kept.size], shapes[0, :2] = kept, (1, kept.size)


@pytest.mark.parametrize("settings", [AiCpu(kernel_so="libmine.so"), AiCpu(keep_positive)])
def test_output_shape_can_depend_on_data(package, settings):
    assert positive(settings)(X).tolist() == [1, 2, 3]
    out = toprope.empty((2, 3))
    positive(settings)(-X, out=out)
    assert out.numpy().tolist() == [2, 1]


def test_aicpu_and_ai_core_steps_mix_in_a_repeatable_executor(package):
    double, add = affine(), adder()
    chain = OpDef("Mixed", [Input("x")], [Output("y")], compose=lambda b, x: b.call(double, b.call(add, x, x)))
    executor = Operator(chain).prepare(X, repeatable=True)
    workspace = toprope.empty(executor.workspace_size, "uint8")
    assert executor.kernels == ["Sum", "Affine"]
    assert np.array_equal(executor.run(workspace), 4 * X)
    executor.set_tensor_addr(0, X + 1)
    assert np.array_equal(executor.run(workspace), 4 * X + 4)


def python_operator(kernel, **options):
    return Operator(OpDef("Py", [Input("x", **options)], [Output("y", follows="x")], aicpu=AiCpu(kernel)))


def test_python_kernels_write_in_place_and_only_their_outputs():
    assert np.array_equal(python_operator(lambda x, y: np.negative(x, out=y))(X), -X)
    with pytest.raises(TypeError, match="in place"):
        python_operator(lambda x, y: -x)(X)
    with pytest.raises(ValueError, match="read-only"):
        python_operator(lambda x, y: x.fill(0))(X)
    with pytest.raises(KernelError, match="uninitialized"):
        python_operator(lambda x, y: np.copyto(y, x))(toprope.empty(4))


@pytest.mark.parametrize(("count", "area"), [(128, 0), (129, 1032)])
def test_large_host_inputs_take_the_aicpu_area(count, area):
    copy = python_operator(lambda x, y: np.copyto(y, x), value_depend=True)
    assert copy.prepare(list(range(count))).workspace_size == area


@pytest.mark.parametrize(
    "wrong",
    [
        {"engine": "AIcoreEngine"},
        {"function_name": "Run"},
        {"op_kernel_lib": "AICPUKernel"},
        {"user_defined": False},
        {"flag_async": True},
        {"flag_partial": True},
        {"compute_cost": "1"},
        {"kernel_so": "../libmine.so"},
        {"kernel_so": None},
    ],
)
def test_fixed_values_are_validated(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        AiCpu(**{"kernel_so": "libmine.so"} | wrong)
