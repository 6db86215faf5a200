"""timeline.svg: the first core of the first few launches on one time scale, for a document or a before and after."""

from collections.abc import Iterator, Sequence

from toprope.chips import Pipe
from toprope.report.plan_drawing import svg_text
from toprope.report.profile.tasks import PIPE_COLOURS, PIPE_TITLES, Task, readable_time

_MAX_LAUNCHES, _MAX_SLICES = 6, 1500
_WIDTH, _LEFT, _RIGHT = 960, 118, 944
_ROW, _HEADING, _AXIS = 19, 34, 44


def render(tasks: Sequence[Task]) -> Iterator[str]:
    panels = [(task, _bars(task)) for task in [task for task in tasks if len(task.profile.timeline)][:_MAX_LAUNCHES]]
    panels = [(task, bars) for task, bars in panels if bars]
    start = min((bar[1] for _, bars in panels for bar in bars), default=0)
    end = max((bar[2] for _, bars in panels for bar in bars), default=1)
    rows = [[pipe for pipe in PIPE_TITLES if any(bar[0] == pipe for bar in bars)] for _, bars in panels]
    height = sum(_HEADING + _ROW * len(pipes) for pipes in rows) + _AXIS

    def x(time: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (time - start) / (end - start)

    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="Timeline" '
        f'font-family="system-ui, sans-serif" font-size="12" fill="#222">\n'
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>\n'
    )
    for time in _ticks(start, end):
        yield f'<path d="M{x(time):.1f} {_HEADING}V{height - _AXIS + 4}" stroke="#e6e6e6"/>'
        yield svg_text(x(time), height - _AXIS + 18, f"{time:g}") + "\n"
    yield svg_text((_LEFT + _RIGHT) / 2, height - 8, "estimated time on core 0, in microseconds") + "\n"
    top = 0
    for (task, bars), pipes in zip(panels, rows, strict=True):
        title = f"{task.kernel}: an estimated {readable_time(task.profile.duration_us)}"
        yield svg_text(12, top + _HEADING - 9, title, "start", 'font-size="13" font-weight="600"') + "\n"
        for row, pipe in enumerate(pipes):
            y = top + _HEADING + _ROW * row
            yield svg_text(_LEFT - 8, y + 12, PIPE_TITLES[pipe], "end") + f'<g fill="{PIPE_COLOURS[pipe]}">\n'
            for left, right in ((x(first), x(last)) for owner, first, last in bars if owner == pipe):
                width = right - left - 1 if right - left > 3 else right - left  # wide bars get a seam
                yield f'<rect x="{left:.2f}" y="{y}" width="{width:.2f}" height="{_ROW - 4}"/>'
            yield "</g>\n"
        top += _HEADING + _ROW * len(pipes)
    yield "</svg>\n"


def _bars(task: Task) -> list[tuple[Pipe, float, float]]:
    timeline, activities = task.profile.timeline, task.profile.activities
    slices = timeline[timeline["lane"] < len(Pipe)][:_MAX_SLICES].tolist()
    return [(Pipe(lane), start, end) for start, end, activity, _, lane in slices if activities[activity].is_work]


def _ticks(start: float, end: float) -> list[float]:
    steps = (digit * 10.0**power for power in range(-4, 9) for digit in (1, 2, 5))
    step = next(step for step in steps if end - start < 10 * step)
    return [number * step for number in range(int(start / step) + 1, int(end / step) + 1)]
