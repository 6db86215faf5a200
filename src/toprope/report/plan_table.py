"""Buffers as CSV: `id,lower,upper,size` in, and the same rows with `offset` out."""

import csv
import io
import re
from decimal import Decimal
from pathlib import Path
from typing import TextIO

from toprope.errors import UsageError
from toprope.runtime.planner import Buffer, Layout

MAX_BUFFERS = 1_000_000
_LARGEST = 1 << 60  # for any time, and for all sizes together
_NUMBER = re.compile(
    r"[+-]?\d{1,19}(\.0{1,2}|(\.\d{1,18})?e\+?\d{1,2})?|[+-]?[1-9]\d{0,2}([, '\xa0\u202f]\d{3}){1,6}", re.I
)


def read_buffers(path: Path) -> list[Buffer]:
    """The buffers of a file. Titles above the header, blank rows and further columns are passed over."""
    try:
        lines = io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="").readlines()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    try:
        start, delimiter, header = _find_header(path, lines)
        rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
        buffers = [_buffer(row, header, f"{path}:{start + 1 + rows.line_num}") for row in rows if "".join(row).strip()]
    except csv.Error as error:
        raise UsageError(f"{path} is not valid CSV: {error}") from None
    total = sum(buffer.size for buffer in buffers)
    if buffers and re.search("total|sum", buffers[-1].id, re.I) and 2 * buffers[-1].size == total and len(buffers) > 3:
        raise UsageError(f"{path}: the last row, {buffers[-1].id!r}, adds up the others; remove or rename it")
    if total >= _LARGEST:
        raise UsageError(f"{path}: the sizes add up to 2^60 bytes or more")
    return buffers


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    if len(lines) > MAX_BUFFERS + 100:
        raise UsageError(f"{path} has {len(lines):,} lines; the limit is {MAX_BUFFERS:,} buffers")
    for index, line in enumerate(lines[:100]):
        for delimiter in ",;\t|":
            names = [
                cell.strip().lower() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
            if set(Buffer._fields) <= set(names):
                if twice := [name for name in Buffer._fields if names.count(name) > 1]:
                    raise UsageError(f"{path}:{index + 1}: there are two columns called {twice[0]}")
                return index, delimiter, names
    raise UsageError(f"{path} needs a header with the columns {','.join(Buffer._fields)}")


def _buffer(row: list[str], header: list[str], place: str) -> Buffer:
    cells = dict(zip(header, row, strict=False))
    if not cells.keys() >= set(Buffer._fields) or "".join(row[len(header) :]).strip():
        raise UsageError(f"{place}: the row has {len(row)} cells, but the header has {len(header)}")
    lower, upper, size = (_whole_number(cells[name].strip(), name, place) for name in Buffer._fields[1:])
    if upper <= lower:
        raise UsageError(f"{place}: upper ({upper}) must be above lower ({lower}); lifetimes are [lower, upper)")
    if size < 0:
        raise UsageError(f"{place}: size {size} is negative")
    return Buffer(cells["id"].strip(), lower, upper, size)


def _whole_number(text: str, column: str, place: str) -> int:
    number = Decimal(re.sub(r"[, '\xa0\u202f]", "", text)) if _NUMBER.fullmatch(text) else None
    if number is None or number != int(number) or abs(number) >= _LARGEST:
        raise UsageError(f"{place}: {column} must be a whole number below 2^60, such as 4096, not {text!r}")
    return int(number)


def write_layout(layout: Layout, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*Buffer._fields, "offset"])
    for buffer, offset in zip(layout.buffers, layout.offsets, strict=True):
        writer.writerow([_as_text(buffer.id), *buffer[1:], offset])


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if re.match(r"[=@]|[+-](?![\w.]*$)", cell) else cell
