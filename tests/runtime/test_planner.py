import itertools
import xml.etree.ElementTree as ElementTree

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from toprope.cli import main
from toprope.report.plan_drawing import draw
from toprope.runtime.placement import slot_size
from toprope.runtime.planner import STRATEGIES, Buffer, Layout, PlanError, place, verify

quick = settings(max_examples=80, deadline=None, derandomize=True, database=None)
problems = st.lists(st.tuples(st.integers(-5, 60), st.integers(1, 30), st.integers(0, 50)), max_size=70).map(
    lambda rows: [Buffer(str(n), start, start + life, size) for n, (start, life, size) in enumerate(rows)]
)


def collides(layout):
    """By brute force: is any byte held twice at any time?"""
    cells = [
        cell
        for buffer, offset in zip(layout.buffers, layout.offsets, strict=True)
        for cell in itertools.product(range(buffer.lower, buffer.upper), range(offset, offset + buffer.size))
    ]
    return len(cells) != len(set(cells))


def test_slot_sizes():
    assert [slot_size(size) for size in (0, 480, 481, 512)] == [512, 512, 1024, 1024]


@pytest.mark.parametrize(
    ("strategy", "offsets", "peak"),
    [("max", (0, 4608, 9216, 4608), 10752), ("linear", (0, 4608, 5120, 6656), 11264)],
)
def test_cann_layouts(strategy, offsets, peak):
    rows = [("a", 0, 2, 4096), ("b", 0, 2, 100), ("c", 1, 3, 1000), ("d", 2, 4, 4096)]
    buffers = [Buffer(*row[:3], slot_size(row[3])) for row in rows]
    layout = place(buffers, strategy)
    assert (layout.offsets, layout.peak, layout.lower_bound, place(buffers).peak) == (offsets, peak, 6656, 6656)


@quick
@given(problems)
def test_every_strategy_is_sound_and_best_is_best(buffers):
    best, *others = (place(buffers, strategy) for strategy in STRATEGIES)
    assert not any(map(collides, [best, *others]))
    assert best.lower_bound <= best.peak <= min(other.peak for other in others)
    assert place(buffers) == best


@quick
@given(problems, st.randoms(use_true_random=False))
def test_verifier_agrees_with_brute_force(buffers, random):
    layout = Layout(tuple(buffers[:8]), tuple(random.randrange(150) for _ in buffers[:8]))
    if collides(layout):
        with pytest.raises(PlanError, match="share byte"):
            verify(layout)
    else:
        verify(layout)


def test_drawing_has_a_box_for_each_buffer_and_keeps_names_as_text():
    layout = place([Buffer("<script>&\x01", 0, 2, 100), Buffer("b", 1, 3, 300)], "linear")
    drawing = ElementTree.fromstring(draw(layout, ["</svg>", "Add", "Mul"]))
    first, second = (box for box in drawing if len(box))
    assert first[0].text.startswith("<script>& : 100 bytes at 0")
    assert float(second.get("height")) == pytest.approx(3 * float(first.get("height")), rel=0.01)
    assert "</svg>" in drawing.itertext()
    assert ElementTree.fromstring(draw(place([]))).tag.endswith("svg")


CLEAN = "id,lower,upper,size\na,0,2,1000\nb,1,3,24\nc,2,4,1000\n"


def plan(tmp_path, text, *options):
    (tmp_path / "in.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return CliRunner().invoke(main, ["plan", str(tmp_path / "in.csv"), *options])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My buffers\n\n" + CLEAN.replace(",", ";").replace("\n", ";\n;;;;\n"),
        CLEAN.replace(",", "\t").replace("size", " Size "),
        CLEAN.replace("1000", '"1,000"').replace("24", "24.0"),
        "size,note,id,upper,lower\n1e3,x,a,2,0\n24,,b,3,1\n1000,,c,4,2",
    ],
)
def test_command_reads_files_as_people_save_them(tmp_path, text):
    result = plan(tmp_path, text)
    assert result.stdout == "id,lower,upper,size,offset\na,0,2,1000,0\nb,1,3,24,1000\nc,2,4,1000,0\n"
    assert result.stderr == "best: 3 buffers, peak 1,024 bytes, lower bound 1,024 (1.000x)\n"


def test_command_options(tmp_path):
    result = plan(tmp_path, CLEAN.replace("a,", "=1+1,"), "--strategy", "linear", "--draw", str(tmp_path / "plan.svg"))
    assert result.stdout.splitlines()[1:] == ["'=1+1,0,2,1000,0", "b,1,3,24,1000", "c,2,4,1000,1024"]
    assert "peak 2,024" in (tmp_path / "plan.svg").read_text()
    assert plan(tmp_path, CLEAN, "--draw", str(tmp_path / "in.csv")).exit_code == 2
    assert (tmp_path / "in.csv").read_text() == CLEAN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a header"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("size", "size,size"), "two columns called size"),
        (CLEAN + "d,1,2\n", "in.csv:5: the row has 3 cells"),
        (CLEAN + "d,1,2,1,000\n", "in.csv:5: the row has 5 cells"),
        (CLEAN + "d,1,1,8\n", "in.csv:5: upper (1) must be above lower (1)"),
        (CLEAN + "Total,3,9,2024\n", "adds up the others"),
        (CLEAN + "d,1,2,-8\n", "negative"),
        (CLEAN + "d,1,2,1.000\n", "size must be a whole number"),
        (CLEAN + "d,1,2,1e30\n", "below 2^60"),
        (CLEAN + '"d,1,2,8\n', "not valid CSV"),
    ],
)
def test_command_names_what_is_wrong(tmp_path, text, cause):
    result = plan(tmp_path, text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
