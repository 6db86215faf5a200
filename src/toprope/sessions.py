"""A session is the options that launches run under, and what they have found so far."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from toprope.chips import DEFAULT_CHIP, Chip, find_chip
from toprope.errors import KernelError, UsageError
from toprope.findings import CODES, Finding

_IGNORE_COMMENT = re.compile(r"toprope:\s*ignore\[([^]]*)]")


@dataclass(frozen=True)
class Options:
    chip: Chip = DEFAULT_CHIP
    auto_sync: bool = True  # False overrides every kernel's own setting
    suppress: frozenset[str] = frozenset()
    profile: bool = False
    replay: bool = True
    threads: int = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    raises: bool = True  # False lets the program go on after an error finding


@dataclass
class Launch:
    kernel: str
    cores: int
    replayed: bool = False
    notes: tuple[str, ...] = ()
    profile: Any = None  # an engine.timing.profile.Profile, when profiling
    workspace: Any = None  # when profiling an operator's first launch: its name, workspace layout and kernels

    @property
    def duration_us(self) -> float | None:
        """The estimated time on the device, when profiling."""
        return self.profile.duration_us if self.profile else None


class KernelWarning(UserWarning):
    """A finding that is suspect but need not give wrong results."""


@dataclass
class Session:
    options: Options = Options()
    keeps_history: bool = True
    findings: list[Finding] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    timelines: Counter[str] = field(default_factory=Counter, repr=False)  # how much of them the launches hold
    workspace: Any = field(default=None, repr=False)  # for the next launch

    @property
    def has_errors(self) -> bool:
        return any(finding.is_error for finding in self.findings)

    def report(self, findings: Iterable[Finding], *, fatal: bool = False) -> None:
        """Take findings. Errors raise if the options say so, or if `fatal` says that the work could not finish."""
        kept = [finding for finding in findings if (fatal and finding.is_error) or not self._suppresses(finding)]
        self.keep(kept)
        if any(finding.is_error for finding in kept) and (fatal or self.options.raises):
            raise KernelError(kept)
        if self.options.raises:
            for finding in kept:
                warnings.warn(str(finding), KernelWarning, stacklevel=2)

    def keep(self, findings: Iterable[Finding], launches: Iterable[Launch] = ()) -> None:
        if self.keeps_history:
            self.launches += launches
            for finding in findings:
                self._fold(finding)

    def _suppresses(self, finding: Finding) -> bool:
        comments = (listed for site in finding.sites for listed in _IGNORE_COMMENT.findall(site.source))
        return finding.code in _codes_in(comments) | self.options.suppress

    def _fold(self, finding: Finding) -> None:
        def identity(finding: Finding) -> object:
            return finding.code, finding.kernel, [(site.file, site.line) for site in finding.sites] or finding.message

        for index, known in enumerate(self.findings):
            if identity(known) == identity(finding):
                self.findings[index] = replace(known, count=known.count + finding.count)
                return
        self.findings.append(finding)


# One simulated device serves the whole process, so all threads share the session.
# The outermost one keeps no history: a long-running program must not grow.
current = Session(keeps_history=False)


def checked_codes(lists: Iterable[str]) -> frozenset[str]:
    """Each item names one code or several. A misspelt code would silently match nothing."""
    codes = _codes_in(lists)
    if unknown := codes - CODES:
        raise UsageError(f"no finding has the code {min(unknown)!r}; the codes are {', '.join(sorted(CODES))}")
    return codes


def _codes_in(lists: Iterable[str]) -> frozenset[str]:
    return frozenset(code for listed in lists for code in listed.lower().replace(",", " ").split())


@contextmanager
def session(*, soc: str | None = None, suppress: Iterable[str] = (), **options: Any) -> Iterator[Session]:
    """Run launches under other options (the fields of `Options`), and collect their findings.

    The enclosing session gets them too, unless `raises` is given: then the caller has taken charge of them.
    """
    global current
    outer = current
    chip = find_chip(soc) if soc else outer.options.chip
    codes = outer.options.suppress | checked_codes([suppress] if isinstance(suppress, str) else suppress)
    current = inner = Session(replace(outer.options, chip=chip, suppress=codes, **options))
    try:
        yield inner
    finally:
        current = outer
        outer.keep([] if "raises" in options else inner.findings, inner.launches)
