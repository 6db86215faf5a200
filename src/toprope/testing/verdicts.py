"""The results of a sweep, and what they come to."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import click

from toprope.findings import Finding
from toprope.report.summary import counted, styled
from toprope.runtime.definitions import OpDef
from toprope.testing.results import Outcome, Result
from toprope.testing.settings import assignment

_SHOWN_GROUPS, _SHOWN_OUTPUT_LINES = 6, 12


class Group(NamedTuple):
    """The cases that share a finding, smallest first, and the finding as the smallest has it."""

    finding: Finding
    results: list[Result]


@dataclass(frozen=True, repr=False)
class Verdict:
    """`assert verdict.passed, verdict` shows the report."""

    definition: OpDef
    results: Sequence[Result]  # smallest first
    has_reference: bool
    command: Sequence[str]
    seconds: float

    def with_outcome(self, outcome: Outcome) -> list[Result]:
        return [result for result in self.results if result.outcome is outcome]

    @property
    def exit_status(self) -> int:
        statuses = {Outcome.FAILED: 1, Outcome.BROKEN: 2, Outcome.UNMODELLED: 3}
        worst = next((status for outcome, status in statuses.items() if self.with_outcome(outcome)), 0)
        return worst or 2 * self._tested_nothing

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    @property
    def _tested_nothing(self) -> bool:
        """An operator that refuses all but empty tensors has not passed."""
        accepted = (result for result in self.results if result.outcome is not Outcome.REFUSED)
        return bool(self.with_outcome(Outcome.REFUSED)) and not any(
            result.launches or result.outcome is not Outcome.PASSED for result in accepted
        )

    def groups(self) -> list[Group]:
        groups: dict[object, Group] = {}
        for result in self.results:
            for finding in result.findings:
                lines = () if finding.code == "timeout" else tuple((site.file, site.line) for site in finding.sites)
                members = groups.setdefault((finding.code, finding.severity, lines), Group(finding, [])).results
                if not members or members[-1] is not result:
                    members.append(result)
        return list(groups.values())

    def command_for(self, result: Result) -> str:
        return shlex.join([*self.command, *result.case.options])

    def __repr__(self) -> str:
        return click.unstyle(self.text())

    def text(self) -> str:
        """The report, with colours. What matters most comes last, where a terminal leaves it in view."""
        parts = [*self._warnings(), *self._reasons(), *self._failures(), self._table(), "\n".join(self._summary())]
        return "\n\n".join(filter(None, parts))

    def _warnings(self) -> Iterator[str]:
        """One of each kind: the same habit usually repeats for every tensor."""
        kinds: dict[str, list[Group]] = {}
        for group in self.groups():
            if not group.finding.is_error:
                kinds.setdefault(group.finding.code, []).append(group)
        for (finding, results), *others in kinds.values():
            elsewhere = f"; --json has {counted(len(others), 'more place')}" if others else ""
            yield f"{styled(finding)}\n  {_cases(results)}{elsewhere}"

    def _reasons(self) -> Iterator[str]:
        for outcome in (Outcome.REFUSED, Outcome.UNMODELLED, Outcome.BROKEN):
            groups: dict[str, list[Result]] = {}
            for result in self.with_outcome(outcome):
                groups.setdefault(re.sub(r"\([-\d, ]*\)|\[[-\d, ]*]|\d+", "", result.reason), []).append(result)
            for results in list(groups.values())[:_SHOWN_GROUPS]:
                repeat = "" if outcome is Outcome.REFUSED else f"\n  repeat: {self.command_for(results[0])}"
                yield f"{click.style(outcome.value, bold=True)}: {results[0].reason}\n  {_cases(results)}{repeat}"
            yield _omitted(len(groups) - _SHOWN_GROUPS, "reason")

    def _failures(self) -> Iterator[str]:
        """Each fault once, under the smallest case that has it."""
        by_case: dict[int, list[Group]] = {}
        for group in self.groups():
            if group.finding.is_error:
                by_case.setdefault(id(group.results[0]), []).append(group)
        for place, groups in enumerate(list(by_case.values())[:_SHOWN_GROUPS]):
            result = groups[0].results[0]
            title = "The smallest case with another fault" if place else "The smallest failing case"
            yield click.style(f"{title}: {result.case}", bold=True)
            for finding, results in groups[:_SHOWN_GROUPS]:
                yield f"{styled(finding)}\n  seen in {counted(len(results), 'case')}"
            yield _omitted(len(groups) - _SHOWN_GROUPS, "error")
            yield _printed(result)
            yield f"Repeat it with:\n  {self.command_for(result)}"
        yield _omitted(len(by_case) - _SHOWN_GROUPS, "failing case")
        if len(self.results) == 1 and not by_case:
            yield _printed(self.results[0])

    def _table(self) -> str:
        counts: dict[str, Counter[Outcome]] = {}
        for result in self.results:
            counts.setdefault(result.case.choice.label, Counter())[result.outcome] += 1
        width = max(map(len, counts))
        return "\n".join(f"{label:<{width}}  {_tally(counts[label])}" for label in sorted(counts))

    def _summary(self) -> Iterator[str]:
        settings = [result.case.setting for result in self.results]
        if guessed := {name: setting.numbers[name] for setting in settings for name in setting.guessed}:
            yield f"No value was given, so the sweep used {', '.join(assignment(*item) for item in guessed.items())}."
        if names := self._random_indices():
            yield f"If {names[0]} holds indices, limit its random values: --set '{names[0]}.range=[0,0]', or wider."
        worst = [(result.worst, result.case) for result in self.results if result.worst]
        if worst:
            element, case = max(worst, key=lambda pair: pair[0].share)
            share = f"uses {element.share:.0%} of its tolerance" if element.share <= 1 else "is out of tolerance"
            yield f"Values were compared in {counted(len(worst), 'case')}. The worst element {share}:"
            yield f"  {element.text}, in {case}"
        else:
            yield "Values were not compared" + ("." if self.has_reference else ": there is no reference (--reference).")
        if self._tested_nothing:
            yield "No kernel ran. Give shapes and attributes that the operator takes, with --set or --cases."
        tally = _tally(Counter(result.outcome for result in self.results))
        yield click.style(
            f"{self.definition.name}: {tally} in {self.seconds:.1f} s", fg="green" if self.passed else "red", bold=True
        )

    def _random_indices(self) -> list[str]:
        """Integer inputs, other than the first input, that may have sent an access out of bounds."""
        return [
            name
            for result in self.with_outcome(Outcome.FAILED)
            if any(finding.code in ("out-of-bounds", "crash") for finding in result.findings)
            for name, (spec, *_) in list(result.case.setting.inputs.items())[1:]
            if result.case.choice.dtypes[name].name in ("int32", "int64") and not spec.range and spec.values is None
            if result.case.choice.dtypes[name] is not next(iter(result.case.choice.dtypes.values()))
        ]


def _tally(counts: Counter[Outcome]) -> str:
    return ", ".join(f"{counts[outcome]:,} {outcome.value}" for outcome in Outcome if counts[outcome])


def _cases(results: Iterable[Result]) -> str:
    first, *others = results
    return f"in {first.case}" + (f" and {counted(len(others), 'other case')}" if others else "")


def _omitted(count: int, noun: str) -> str:
    return f"... and {counted(count, f'more {noun}')}; --json has all" if count > 0 else ""


def _printed(result: Result) -> str:
    lines = result.output.splitlines()[-_SHOWN_OUTPUT_LINES:]
    return "\n  ".join(["It printed:", *lines]) if lines else ""
