"""Draws a workspace layout as SVG: time runs to the right, and offsets go up."""

from collections.abc import Iterator, Sequence
from html import escape

from toprope.runtime.planner import Layout

_WIDTH, _HEIGHT = 960, 440
_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 900, 36, 350  # the edges of the plot
_COLOURS = ("#8fb8de", "#f2b880", "#9ed2a6", "#e8a0a8", "#c3b1e1", "#e6d58a", "#8fd3d0", "#d3b8a0")
_LETTER_WIDTH = 6.5
_MAX_LABELLED_STEPS = 48


def readable_bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def summary(layout: Layout) -> str:
    peak, bound = layout.peak, layout.lower_bound
    ratio = f" ({peak / bound:.3f}x)" if bound else ""
    return f"{len(layout.buffers):,} buffers, peak {peak:,} bytes, lower bound {bound:,}{ratio}"


def draw(layout: Layout, steps: Sequence[str] = ()) -> str:
    """An `<svg>` element, for a file or a page. `steps` names the kernel at each time, as `executor.kernels` does."""
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="Workspace plan" font-family="system-ui, sans-serif" font-size="11" fill="#222">'
    )
    return "\n".join([head, *_elements(layout, steps), "</svg>"])


def svg_text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{_escaped(text)}</text>'


def _escaped(text: str) -> str:
    return escape("".join(letter if letter.isprintable() else " " for letter in text))  # XML has no control codes


def _elements(layout: Layout, steps: Sequence[str]) -> Iterator[str]:
    start = 0 if steps else min((buffer.lower for buffer in layout.buffers), default=0)
    end = len(steps) or max((buffer.upper for buffer in layout.buffers), default=1)
    peak = layout.peak

    def x(time: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (time - start) / (end - start)

    def y(offset: int) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * offset / (peak or 1)

    yield f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>'
    yield svg_text(_LEFT, 20, summary(layout), "start", 'font-size="13"')
    for offset in {peak * quarter // 4 for quarter in range(5)}:
        yield f'<path d="M{_LEFT} {y(offset):.1f}H{_RIGHT}" stroke="#ddd"/>'
        yield svg_text(_LEFT - 6, y(offset) + 4, readable_bytes(offset), "end")
    if 0 < len(steps) <= _MAX_LABELLED_STEPS:
        for time, name in enumerate(steps):
            turn = f'transform="rotate(-35 {x(time + 0.5):.1f} {_BOTTOM + 14})"'
            yield svg_text(x(time + 0.5), _BOTTOM + 14, name if len(name) < 21 else f"{name[:19]}…", "end", turn)
    else:
        yield from (
            svg_text(x(time), _BOTTOM + 16, f"{time:,}") for time in {start + (end - start) * n // 8 for n in range(9)}
        )
        yield svg_text((_LEFT + _RIGHT) / 2, _BOTTOM + 40, "time")
    for index, (buffer, offset) in enumerate(zip(layout.buffers, layout.offsets, strict=True)):
        left, top = x(buffer.lower), y(offset + buffer.size)
        width, height = x(buffer.upper) - left, y(offset) - top
        details = f"{buffer.id}: {buffer.size:,} bytes at {offset:,}, time {buffer.lower:,} to {buffer.upper:,}"
        outline = ' stroke="#fff"' if min(width, height) > 3 else ""
        yield (
            f'<rect x="{left:.1f}" y="{top:.1f}" width="{max(width, 0.5):.1f}" height="{max(height, 0.5):.1f}" '
            f'fill="{_COLOURS[index % len(_COLOURS)]}"{outline}><title>{_escaped(details)}</title></rect>'
        )
        if height > 13 and width > _LETTER_WIDTH * len(buffer.id):
            yield svg_text(left + width / 2, top + height / 2 + 4, buffer.id, more='pointer-events="none"')
    yield f'<path d="M{_LEFT} {y(layout.lower_bound):.1f}H{_RIGHT}" stroke="#b3261e" stroke-dasharray="5 4"/>'
    yield svg_text(_RIGHT + 6, y(layout.lower_bound) + 4, "bound", "start", 'fill="#b3261e"')
