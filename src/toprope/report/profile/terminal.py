"""The summary that follows a profiled run."""

from collections.abc import Iterator, Sequence

import click

from toprope.report.profile.advice import advise, bottleneck
from toprope.report.profile.tasks import PIPE_TITLES, KernelTotal, Task, by_kernel, readable_time
from toprope.report.summary import counted

_DETAILED_KERNELS, _LISTED_KERNELS, _ADVICE = 3, 12, 4
_BAR = 24


def summary(tasks: Sequence[Task]) -> str:
    if not tasks:
        return "\nprofile: no kernel ran on the vector cores"
    totals = by_kernel(tasks)
    whole = readable_time(sum(total.duration_us for total in totals))
    chips = ", ".join(dict.fromkeys(task.profile.chip.name for task in tasks))
    lines = ["", f"profile: {counted(len(tasks), 'launch', 'launches')}, an estimated {whole} on {chips}"]
    for total in totals[:_DETAILED_KERNELS]:
        lines += ["", _heading(total), *_details(total.slowest)]
    if rest := totals[_DETAILED_KERNELS:]:
        lines += ["", *map(_heading, rest[:_LISTED_KERNELS])]
        lines += [f"and {len(rest) - _LISTED_KERNELS:,} more"] * (len(rest) > _LISTED_KERNELS)
    return "\n".join(lines)


def _heading(total: KernelTotal) -> str:
    profile = total.slowest.profile
    text = f"{click.style(total.slowest.kernel, bold=True)}: an estimated {readable_time(profile.duration_us)} "
    text += f"on {counted(profile.cores, 'core')}"
    if total.launches > 1:
        text += f" (the slowest of {total.launches:,} launches, {readable_time(total.duration_us)} in all)"
    return text


def _details(task: Task) -> Iterator[str]:
    profile = task.profile
    for pipe, title in PIPE_TITLES.items():
        yield _bar(title, profile.pipe_times_us[pipe], profile.core_time_us)
    yield _bar("HBM, at its peak", profile.hbm_us, profile.duration_us)
    yield f"  bottleneck: {bottleneck(profile)}"
    for advice in advise(profile)[:_ADVICE]:
        yield f"  {click.style(advice.topic, fg='cyan')} (up to {readable_time(advice.stake_us)}): {advice.text}"
        if source := advice.source:
            yield f"    {source.file}:{source.line}" + (f" | {source.text}" if source.text else "")


def _bar(title: str, time: float, whole: float) -> str:
    share = min(time / whole, 1) if whole else 0
    return f"  {title:<17}{'#' * round(_BAR * share):.<{_BAR}} {share:4.0%} {readable_time(time):>11}"
