"""`--dask`, on a cluster that these tests start."""

import json
import socket
import sys
from pathlib import Path

import pytest

from toprope.testing import cluster

distributed = pytest.importorskip("distributed")

SHAPES = " ".join(f"--shape {size}" for size in (0, 1, 7, 16, 1000))
FAULTS = [
    ("import toprope\n", "import toprope\nfrom beside import FATAL\nprint('loading')\n"),
    ("    start = asc", "    if data.elements == FATAL: __import__('os').abort()\n    start = asc"),
    ("asc.data_copy_pad(z_gm[offset:], z_local, exact)", "asc.data_copy(z_gm[offset:], z_local, 16)"),
]


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as local:
        yield local.scheduler_address


def outcomes(name):
    cases = json.loads(Path(name).read_text())["cases"]
    return [(case["name"], case["outcome"], case["findings"], case["worst"]) for case in cases]


def test_a_cluster_gives_the_local_results(address, variant, toprope):
    variant(*FAULTS)
    Path("beside.py").write_text("FATAL = 7")
    assert toprope(f"test op.py {SHAPES} --json here.json").exit_code == 1
    assert toprope(f"test op.py {SHAPES} --json there.json --dask {address}").exit_code == 1
    assert outcomes("there.json") == outcomes("here.json")
    assert [case[1] for case in outcomes("there.json")[::2]] == ["passed", "failed", "failed", "passed", "failed"]


def test_workers_need_no_shared_files(address, variant, toprope, monkeypatch):
    path = variant(*FAULTS)
    Path("beside.py").write_text("FATAL = 7")
    run = cluster.Cluster.run

    def run_without_the_files(self, cases):
        path.write_text("raise SystemExit('a stale copy')")
        Path("beside.py").unlink(missing_ok=True)
        return run(self, cases)

    monkeypatch.delitem(sys.modules, "beside", raising=False)
    monkeypatch.setattr(cluster.Cluster, "run", run_without_the_files)
    toprope(f"test op.py --dtype float16 --dask {address} --json there.json")
    by_name = {case[0]: case for case in outcomes("there.json")}
    assert by_name["float16 [16]"][1] == "passed"
    assert by_name["float16 [16385]"][1] == "failed"
    assert by_name["float16 [1]"][2][0]["sites"][0]["file"] == str(path)


def test_a_missing_scheduler_is_bad_usage(variant, toprope, monkeypatch):
    variant()
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = toprope(f"test op.py --dask tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert result.exit_code == 2
    assert "cannot reach a Dask scheduler" in result.stderr
