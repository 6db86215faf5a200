"""What the checker reports, and how a report reads."""

import linecache
from dataclasses import asdict, dataclass
from typing import Any, Literal

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Site:
    """A line of the user's source, and what happened there."""

    file: str
    line: int
    note: str = ""

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        head = f"  {self.file}:{self.line}" + (f": {self.note}" if self.note else "")
        return f"{head}\n    {self.line:>4} | {self.source}" if self.source else head


@dataclass(frozen=True)
class Finding:
    """One fault. Repeats at the same lines, on other cores or tiles, are folded into `count`."""

    code: str
    severity: Severity
    message: str
    sites: tuple[Site, ...] = ()
    fix: str = ""
    kernel: str = ""
    count: int = 1

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"sites": [asdict(site) for site in self.sites]}

    def __str__(self) -> str:
        lines = [f"{self.severity}[{self.code}]: {self.message}", *map(str, self.sites)]
        if self.kernel:
            lines.append(f"  in kernel {self.kernel}" + (f", {self.count:,} times" if self.count > 1 else ""))
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return "\n".join(lines)
