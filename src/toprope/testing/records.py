"""A sweep for machines to read: JUnit XML and JSON."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from toprope.errors import exit_status_of, message_of
from toprope.report.summary import write_report
from toprope.testing.results import Outcome
from toprope.testing.verdicts import Verdict

_TAGS = {Outcome.FAILED: "failure", Outcome.REFUSED: "skipped", Outcome.UNMODELLED: "error", Outcome.BROKEN: "error"}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _legal(text: object) -> str:
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], str(text))


def write_junit(verdict: Verdict, path: Path) -> None:
    name = verdict.definition.name
    suite = Element("testsuite", name=name, tests=str(len(verdict.results)), time=f"{verdict.seconds:.3f}")
    for result in verdict.results:
        case = SubElement(suite, "testcase", classname=name, name=_legal(result.case), time=f"{result.seconds:.3f}")
        if tag := _TAGS.get(result.outcome):
            errors = [finding for finding in result.findings if finding.is_error]
            kind, message = (errors[0].code, errors[0].message) if errors else (result.outcome.value, result.reason)
            details = [*filter(None, [result.reason]), *result.findings, f"repeat: {verdict.command_for(result)}"]
            note = SubElement(case, tag, type=kind, message=_legal(message.partition("\n")[0]))
            note.text = "\n\n".join(map(_legal, details))
        if result.output:
            SubElement(case, "system-out").text = _legal(result.output)
    _write_suite(suite, path)


def write_failure(operator: str, failure: BaseException, junit: Path | None, json_file: Path | None) -> None:
    """The reports of a sweep that did not finish. An earlier run's would pass for this one's."""
    if junit:
        name, message = _legal(operator), message_of(failure)
        suite = Element("testsuite", name=name, tests="1")
        case = SubElement(suite, "testcase", classname=name, name="the sweep")
        SubElement(case, "error", message=_legal(message.partition("\n")[0])).text = _legal(message)
        _write_suite(suite, junit)
    if json_file:
        write_report(json_file, exit_status_of(failure), failure, findings=[], cases=[])


def _write_suite(suite: Element, path: Path) -> None:
    root = Element("testsuites")
    root.append(suite)
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_json(verdict: Verdict, path: Path) -> None:
    cases = [
        {
            "name": str(result.case),
            "dtypes": {name: dtype.name for name, dtype in result.case.choice.dtypes.items()},
            "shapes": result.case.shapes,
            "outcome": result.outcome.value,
            "reason": result.reason,
            "findings": [finding.as_json() for finding in result.findings],
            "compared": result.worst is not None,
            "worst": result.worst and result.worst.text,
            "seconds": round(result.seconds, 3),
            "command": verdict.command_for(result),
        }
        for result in verdict.results
    ]
    findings = [group.finding.as_json() for group in verdict.groups()]
    write_report(path, verdict.exit_status, None, findings=findings, cases=cases)
