"""The files of a profile, read back by their readers: JSON, CSV, XML and a real browser."""

import csv
import json
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from profiled_kernels import exponentials, local_tensor, stream

import toprope
from toprope import asc, ops
from toprope.chips import Timing
from toprope.errors import UsageError

TESTS = Path(__file__).parents[1]
NAME = '=1+1,"</title></script><img src=x onerror="window.injected=1">\x07'


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    with pytest.MonkeyPatch.context() as patch, toprope.profile(folder, raises=False) as session:
        patch.setattr(exponentials, "name", NAME)
        stream(cores=3, tiles=40)
        asc.jit(lambda: asc.exp(local_tensor(4), local_tensor(), 8))[1]()
        ops.add(np.ones((64, 64), np.float16).T, np.ones((64, 64), np.float32))
    return folder, session


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_trace_has_lanes_lines_and_arrows(profiled):
    folder, session = profiled
    trace = json.loads((folder / "trace.json").read_text())
    assert "estimate" in trace["otherData"]["times"]
    events, lanes, arrows = trace["traceEvents"], defaultdict(list), defaultdict(dict)
    names = {(one["pid"], one["tid"]): one["args"]["name"] for one in events if one["name"] == "thread_name"}
    for event in events:
        if event["ph"] == "X":
            lanes[event["pid"], event["tid"]].append((round(1000 * event["ts"]), round(1000 * event["dur"]), event))
        elif event["ph"] in "sf":
            assert arrows[event["id"]].setdefault(event["ph"], event) is event
    assert [event["name"] for *_, event in lanes.pop((1, 1))] == [launch.kernel for launch in session.launches]
    for slices in lanes.values():
        assert all(one[0] + one[1] <= next_one[0] for one, next_one in pairwise(slices))
    exps = [(names[lane], event) for lane in lanes for *_, event in lanes[lane] if event["name"] == "exp"]
    assert len(exps) == 121 and {name for name, _ in exps} == {"V (vector)"}
    assert exps[0][1]["args"]["code"].startswith("asc.exp(") and "profiled_kernels.py:" in exps[0][1]["args"]["source"]

    def slice_under(point):
        time = round(1000 * point["ts"])
        return next(one for start, size, one in lanes[point["pid"], point["tid"]] if start <= time < start + size)

    assert len(arrows) > 120
    for arrow in arrows.values():
        awaited = names[arrow["s"]["pid"], arrow["s"]["tid"]].split()[0]
        assert slice_under(arrow["s"]) and slice_under(arrow["f"])["name"] == f"wait for {awaited}"
        assert arrow["s"]["ts"] <= arrow["f"]["ts"]


def test_the_tables_agree_with_each_other(profiled):
    folder, session = profiled
    tasks, blocks = table(folder / "op_summary.csv"), table(folder / "PipeUtilization.csv")
    assert [float(row["Task Duration(us)"]) for row in tasks] == [round(one.duration_us, 3) for one in session.launches]
    assert {row["Source"] for row in tasks + blocks} == {"toprope estimate"}
    assert tasks[0]["Op Name"] == blocks[0]["Op Name"] == "'" + NAME
    assert (tasks[-1]["Input Data Types"], tasks[-1]["Output Shapes"]) == ("FLOAT;FLOAT", '"4096"')
    own = [row for row in blocks if row["Task ID"] == "0"]
    assert [row["block_id"] for row in own] == ["0", "1", "2"] and tasks[0]["Block Num"] == "3"
    assert int(tasks[0]["aiv_total_cycles"]) == pytest.approx(sum(int(row["aiv_total_cycles"]) for row in own), abs=3)
    for column in ("aiv_time(us)", "aiv_vec_time(us)", "aiv_mte2_time(us)", "aiv_mte3_ratio", "aiv_scalar_ratio"):
        assert float(tasks[0][column]) == pytest.approx(np.mean([float(row[column]) for row in own]), abs=0.002)


def test_the_drawing_is_xml(profiled):
    texts = [element.text for element in ElementTree.parse(profiled[0] / "timeline.svg").iter() if element.text]
    assert any(text.startswith(NAME[:-1]) and "estimated" in text for text in texts)


def test_only_an_earlier_profile_is_overwritten(tmp_path):
    for _ in range(2):
        with toprope.profile(tmp_path / "new" / "folder"):
            pass
    measured = tmp_path / "op_summary.csv"
    measured.write_text("from a device")
    for folder in (tmp_path, measured):
        with pytest.raises(UsageError, match=r"op_summary\.csv"), toprope.profile(folder):
            pass
    assert measured.read_text() == "from a device"


def test_a_run_that_fails_before_any_launch_keeps_the_last_profile(tmp_path):
    with toprope.profile(tmp_path):
        stream()
    with pytest.raises(ZeroDivisionError), toprope.profile(tmp_path):
        stream(tiles=1 // 0)
    assert len(table(tmp_path / "op_summary.csv")) == 1


def test_the_command_profiles_a_program_that_changes_folder(tmp_path):
    script = f"import os, sys; sys.path.append({str(TESTS)!r}); os.chdir('/'); from profiled_kernels import stream\n"
    (tmp_path / "main.py").write_text(script + "stream(buffers=1, passes=6); stream(buffers=2, passes=6)")
    command = [sys.executable, "-m", "toprope", "run", "main.py", "--profile", "out", "--json", "run.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    single, double = (launch["duration_us"] for launch in json.loads((tmp_path / "run.json").read_text())["launches"])
    assert single > double and f"an estimated {single:.2f} us" in done.stderr
    assert "another buffer" in done.stderr and "profiled_kernels.py:" in done.stderr
    assert len(table(tmp_path / "out" / "op_summary.csv")) == 2


def test_the_manual_lists_the_constants():
    page = (TESTS.parent / "docs" / "profiling.md").read_text("utf-8")
    for one in fields(Timing):
        assert f"| `{one.name}` | {one.default:g} | {one.metadata['basis']} | {one.metadata['meaning']} |" in page


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    page, complaints = browser.new_page(), []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: request.url.endswith("report.html") or complaints.append(request.url))
    yield page
    page.close()
    assert complaints == []


def shown_span(page, unlike=""):
    output = page.locator("article:visible output").filter(has_text=" us", has_not_text=unlike or None)
    text = output.inner_text()
    return float(text.split()[2]) - float(text.split()[0]), text


def point_at(page, name, y):
    """Move along a lane until the pointer is on an instruction of this name."""
    canvas = page.locator("article:visible canvas")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    for x in range(400, 900, 3):
        page.mouse.move(box["x"] + x, box["y"] + y)
        if page.locator("#tip").is_visible() and (text := page.inner_text("#tip")).startswith(name):
            return text
    raise AssertionError(f"no {name} in the timeline")


def test_the_page_zooms_explains_and_keeps_text_as_text(profiled, page):
    page.goto((profiled[0] / "report.html").as_uri())
    whole, text = shown_span(page)
    assert page.inner_text("article:visible h2") == NAME and "misaligned" in page.inner_text(".finding >> nth=0")
    assert "<b>&amp;</script>" in page.inner_text("article:visible .lines")
    assert page.locator("article:visible .ub tr").count() == 4
    assert "64 repeats" in (tip := point_at(page, "exp", 52)) and "<b>&amp;</script>" in tip
    page.mouse.wheel(0, -500)
    assert shown_span(page, text)[0] < whole / 4

    canvas = page.locator("article:visible canvas")
    before = canvas.evaluate("canvas => canvas.toDataURL()")
    page.click("article:visible [data-place]")
    assert canvas.evaluate("canvas => canvas.toDataURL()") != before

    page.select_option("#launch", "2")
    page.wait_for_selector("article:visible .plan svg")
    assert page.evaluate("window.injected") is None


def test_the_page_holds_a_million_instructions(tmp_path, page):
    @asc.jit
    def busy():
        local = local_tensor()
        for _ in range(25_000):
            asc.duplicate(local, 0.0, 128)

    with toprope.profile(tmp_path) as session:
        busy[40]()
    assert len(session.launches[0].profile.timeline) == 1_000_000
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
    page.goto((tmp_path / "report.html").as_uri())
    whole, text = shown_span(page)
    point_at(page, "duplicate", 32)
    page.mouse.wheel(0, -2500)
    assert shown_span(page, text)[0] < whole / 1000
    assert "2 repeats" in point_at(page, "duplicate", 32)
