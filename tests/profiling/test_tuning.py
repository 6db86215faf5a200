import json
import subprocess
import sys

import pytest
from profiled_kernels import exponentials

import toprope
from toprope import Input, OpDef, Operator, Output, Tiling, ops
from toprope.errors import UsageError


def tiling(context):
    cores, tile, buffers = (context.tuning[name] for name in ("cores", "tile", "buffers"))
    if cores == 3:
        raise ValueError("the cores must divide the length")
    cores = min(cores, 4)
    return Tiling(cores, (tile, context["x"].size // (cores * tile), buffers, 6))


def operator(**tunables):
    tensors = [Input("x", ["float32"])], [Output("y", ["float32"], follows="x")]
    return Operator(OpDef("Exponential", *tensors, tiling=tiling, kernel=exponentials, tunables=tunables))


def test_candidates_are_ranked_merged_and_dropped():
    ranking = toprope.tune(operator(cores=(1, 3, 4, 8), tile=(4096, 16384), buffers=(1, 2)), shape=1 << 18)
    best = ranking.ranked[0]
    assert best.tuning == {"cores": 4, "tile": 4096, "buffers": 2} and best.twins == [best.tuning | {"cores": 8}]
    assert ranking.ranked[-1] is ranking.default and len(ranking.ranked) == 6
    assert [one.duration_us for one in ranking.ranked] == sorted(one.duration_us for one in ranking.ranked)
    too_large = [one for one in ranking.dropped if one.objection == "capacity"]
    assert [(one.tuning["tile"], one.tuning["buffers"]) for one in too_large] == [(16384, 2)] * 2
    assert sum("must divide" in one.objection for one in ranking.dropped) == 4
    assert "default 6" in ranking.text(top=2) and "operator.tuned(cores=4, tile=4096, buffers=2)" in ranking.text()


def test_a_tiling_that_skips_work_cannot_win():
    ranking = toprope.tune(operator(cores=(1,), tile=(1024, 4096), buffers=(2,)), shape=7168)
    assert [one.tuning["tile"] for one in ranking.ranked] == [1024] and ranking.dropped[0].findings


def test_bad_searches_are_refused():
    with pytest.raises(UsageError, match="declares nothing to tune"):
        toprope.tune(operator())
    with pytest.raises(UsageError, match="1,000,000 choices"):
        toprope.tune(operator(cores=range(1000), tile=range(1000)))


def test_adams_default_is_near_the_best():
    ranking = toprope.tune(ops.adam_apply_one_with_decay_assign, shape=1 << 17, dtype="float32")
    assert ranking.default.tuning["buffers"] > 1 and not ranking.dropped
    assert ranking.default.duration_us < 1.05 * ranking.ranked[0].duration_us


def test_the_command(tmp_path):
    options = ["--shape", "8,512", "--dtype", "fp16", "--soc", "910B4", "--json", tmp_path / "tilings.json"]
    command = [sys.executable, "-m", "toprope", "tune", "AdamApplyOneWithDecayAssign", *options]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    best = json.loads((tmp_path / "tilings.json").read_text())["ranked"][0]
    assert "float16 [8, 512], on Ascend910B4" in output and f"{best['duration_us']:.2f} us" in output
