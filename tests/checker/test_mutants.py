"""The checker against an oracle that really reorders the pipes."""

import functools
import re
from collections import Counter
from pathlib import Path

import pytest
from checker.oracle import verdict
from checker.programs import PROGRAMS, findings, mutants


@functools.cache
def judged(name):
    return [(change, verdict(mutant), findings(mutant)) for change, mutant in mutants(PROGRAMS[name])]


@pytest.mark.parametrize("name", PROGRAMS)
def test_exactly_the_mutants_that_can_go_wrong_are_reported(name):
    assert (verdict(PROGRAMS[name]), findings(PROGRAMS[name])) == (None, [])
    assert [(change, reason, found) for change, reason, found in judged(name) if bool(reason) != bool(found)] == []


def test_the_published_counts_are_current():
    counts = Counter(reason for name in PROGRAMS for _, reason, _ in judged(name))
    page = (Path(__file__).parents[2] / "docs" / "findings.md").read_text("utf-8")
    published = [int(count) for count in re.findall(r"^\|[^|]+\| (\d+) \| \d+ \|$", page, re.MULTILINE)]
    reasons = ["bounds", "undefined", "flag", "rule", "order", "hang", "protocol", None]
    assert published == [counts[reason] for reason in reasons]
