"""What the checker reports, and how a report reads."""

import linecache
from dataclasses import asdict, dataclass
from typing import Any, Literal

Severity = Literal["error", "warning"]

CODES = frozenset(  # docs/findings.md explains each
    """
    race cross-core-race scalar-cache deadlock flag-misuse launch-contract
    out-of-bounds overread declared-size read-only unset-tensor capacity misaligned dropped-tail operand-overlap
    uninitialized unwritten-output use-after-free leak queue-misuse bad-argument state-left-set tiling-mismatch
    assertion trap integer-overflow divide-by-zero crash host-access
    aclnn-arguments aclnn-sequence aclnn-workspace stream-race aicpu-failure mismatch timeout
    """.split()  # noqa: SIM905
)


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
