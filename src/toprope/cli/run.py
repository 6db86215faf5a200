"""`toprope run`."""

import sys
from pathlib import Path

import click

from toprope.cli import _options
from toprope.cli._options import ReportFile


class _WithProgramArguments(click.Command):
    """Whatever follows `--` belongs to the program."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:own])
        ctx.params["arguments"] = args[own + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ARGS]"]


@click.command(cls=_WithProgramArguments)
@click.argument("program", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@_options.soc_option
@click.option("--json", "json_file", type=ReportFile(), help="Write findings and launches, for CI.")
@click.option(
    "--profile", type=click.Path(path_type=Path), metavar="DIR", help="Estimate device time; write reports here."
)
@_options.auto_sync_option
@_options.suppress_option
@_options.defines_option
@_options.include_dirs_option
def command(
    program: tuple[Path, ...],
    arguments: list[str],
    soc: str,
    json_file: Path | None,
    profile: Path | None,
    auto_sync: bool,
    suppress: tuple[str, ...],
    defines: tuple[str, ...],
    include_dirs: tuple[Path, ...],
) -> None:
    """Run a Python script, Ascend C sources or an operator folder, with every check on.

    The exit status is 1 after an error finding, 2 for bad usage or a failed build, 3 if the program needs something
    that is not modelled, and otherwise the program's own.
    """
    from toprope.errors import KernelError, exit_status_of
    from toprope.programs import run_program
    from toprope.report.profile import claim_folder, publish
    from toprope.report.summary import print_findings, write_json
    from toprope.sessions import session

    status, folder = 1, profile and claim_folder(profile)
    with session(soc=soc, auto_sync=auto_sync, suppress=suppress, profile=bool(folder), raises=False) as run:
        try:
            status = run_program(program, arguments, defines, include_dirs)
        except KernelError as error:
            if not run.has_errors:  # it came from a session or a process of the program's own
                run.keep(error.findings)
        finally:
            failure = sys.exception()
            status = exit_status_of(failure) if failure else 1 if run.has_errors else status
            if run.launches or run.findings or not failure:  # a failed build has nothing to sum up
                print_findings(run)
            if status and not (failure or run.has_errors):
                click.echo(f"toprope: the program ended with status {status}", err=True)
            if json_file:
                write_json(run, json_file, status, failure)
            if folder:
                publish(run, folder)
    sys.exit(status)
