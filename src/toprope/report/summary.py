"""The end of a run: its findings on the terminal, and as JSON."""

import json
from collections.abc import Iterable
from pathlib import Path

import click

from toprope.errors import message_of
from toprope.findings import Finding
from toprope.sessions import Session


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def styled(finding: Finding) -> str:
    head, colon, rest = str(finding).partition(":")
    return click.style(head, fg="red" if finding.is_error else "yellow", bold=True) + colon + rest


def _errors_last(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.is_error)


def print_findings(session: Session) -> None:
    for finding in _errors_last(session.findings):
        click.echo(f"\n{styled(finding)}", err=True)
    for kernel, note in dict.fromkeys((launch.kernel, note) for launch in session.launches for note in launch.notes):
        click.echo(f"note: in kernel {kernel}: {note}", err=True)
    errors = sum(finding.is_error for finding in session.findings)
    verdict = f"{counted(errors, 'error')}, {counted(len(session.findings) - errors, 'warning')}"
    launches = counted(len(session.launches), "launch", "launches")
    click.echo(
        f"\ntoprope: {launches}, {verdict}" if session.findings else f"toprope: {launches}, no findings", err=True
    )


def write_json(session: Session, path: Path, status: int, failure: BaseException | None) -> None:
    launches = [
        {"kernel": launch.kernel, "cores": launch.cores, "replayed": launch.replayed, "notes": launch.notes}
        | ({"duration_us": launch.duration_us, "duration_is_estimate": True} if session.options.profile else {})
        for launch in session.launches
    ]
    findings = [finding.as_json() for finding in session.findings]
    write_report(path, status, failure, findings=findings, launches=launches)


def write_report(path: Path, status: int, failure: BaseException | None, **contents: object) -> None:
    """A run that was cut short has no findings either, so every report says how it ended."""
    report = {"exit_status": status, "failure": failure and message_of(failure), **contents}
    path.write_text(json.dumps(report, indent=2) + "\n")
