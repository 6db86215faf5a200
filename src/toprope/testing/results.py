"""How one case ended."""

from dataclasses import dataclass
from enum import StrEnum

from toprope.findings import Finding
from toprope.testing.cases import Case
from toprope.testing.comparison import Worst


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"  # it has an error finding
    REFUSED = "refused"  # by the operator, cleanly
    UNMODELLED = "not modelled"
    BROKEN = "could not run"  # the build, the reference or the case itself is at fault


@dataclass(frozen=True)
class Result:
    case: Case
    outcome: Outcome
    findings: tuple[Finding, ...] = ()
    reason: str = ""  # why it neither passed nor failed
    worst: Worst | None = None  # None if no values were compared
    launches: int = 0
    seconds: float = 0.0
    output: str = ""  # the end of what it printed
    build_failed: bool = False
    surveyed: tuple[Case, ...] = ()  # the cases that a survey proposes
