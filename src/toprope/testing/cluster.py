"""Runs cases on a Dask cluster. Each task starts a process of its own, so a crash never takes a worker down."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from filelock import FileLock

from toprope import sessions
from toprope.cache import cache_root, digest
from toprope.errors import TopropeError, UsageError
from toprope.findings import Finding
from toprope.testing import lookup
from toprope.testing.cases import Case
from toprope.testing.results import Result
from toprope.testing.trials import Subject
from toprope.testing.workers import Workers

_CONNECT_SECONDS = 15
_BATCH_CASES = 24
_SOURCE_SUFFIXES = (".cpp", ".cc", ".c", ".h", ".hpp", ".inc", ".asc", ".aicpu", ".json", ".ini", ".txt", ".py")


@dataclass(frozen=True)
class _Parcel:
    subject: Subject
    options: sessions.Options
    files: Mapping[str, bytes]  # by absolute path


class Cluster:
    def __init__(self, subject: Subject, address: str) -> None:
        if not isinstance(subject.given_operator, str) or not isinstance(subject.given_reference, str | None):
            raise UsageError("for a cluster, name the operator and the reference as on the command line")
        try:
            from distributed import Client
        except ImportError:
            raise UsageError("--dask needs Dask: pip install 'toprope[dask]'") from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            self.close()
            raise UsageError(f"the Dask scheduler at {address} has no workers") from None
        specs = [subject.given_operator, subject.given_reference]
        specs += map(str, subject.include_dirs)
        files = {str(file): file.read_bytes() for spec in specs if spec for file in _sources(spec)}
        self._parcel = pickle.dumps(_Parcel(_rooted(subject, ""), sessions.current.options, files))

    def close(self) -> None:
        self._client.close()

    def run(self, cases: Iterable[Case]) -> Iterator[Result]:
        """A batch has one choice of dtypes, so that a machine builds only the kernels that it needs."""
        from distributed import as_completed

        def label(case: Case) -> str:
            return case.choice.label

        batches = []
        for group in (list(same) for _, same in groupby(sorted(cases, key=label), label)):
            count = -(-len(group) // _BATCH_CASES)
            batches += [group[start::count] for start in range(count)]
        tasks = [self._client.submit(_run_task, self._parcel, pickle.dumps(batch), pure=False) for batch in batches]
        for task in as_completed(tasks, loop=self._client.loop):
            try:
                answer = pickle.loads(task.result())
            except Exception as error:
                raise UsageError(f"a Dask worker failed; each needs this version of toprope: {error}") from None
            if isinstance(answer, TopropeError):
                raise answer
            yield from answer


def _sources(spec: str) -> list[Path]:
    """A folder's source files, or a Python file and what it has imported from beside it."""
    path, _ = lookup.split(spec)
    if path is None:
        return []
    path = path.resolve()
    if path.is_dir():
        return [file for file in path.rglob("*") if file.suffix in _SOURCE_SUFFIXES and file.is_file()]
    modules = (
        (name, getattr(module, "__dict__", {}).get("__file__") or "") for name, module in list(sys.modules.items())
    )
    beside = [Path(file) for name, file in modules if file.startswith(f"{path.parent / name.partition('.')[0]}")]
    return [path, *(file for file in beside if file.is_file())]


def _rooted(subject: Subject, root: str) -> Subject:
    def moved(spec: object) -> str:
        path, name = lookup.split(str(spec))
        return f"{root}{path.resolve()}{':' * bool(name)}{name}" if path else name

    reference = subject.given_reference and moved(subject.given_reference)
    directories = tuple(Path(f"{root}{directory}") for directory in subject.include_dirs)
    return replace(
        subject, given_operator=moved(subject.given_operator), given_reference=reference, include_dirs=directories
    )


def _run_task(parcel: bytes, cases: bytes) -> bytes:
    done = subprocess.run([sys.executable, "-P", "-m", __name__], input=parcel + cases, capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace")[-2000:] or f"exit status {done.returncode}")
    return done.stdout


def _unpacked(files: Mapping[str, bytes]) -> str:
    """The folder under which the files stand at their own paths: none if this machine has them already."""

    def is_present(root: str, path: str) -> bool:
        return os.path.isfile(root + path) and Path(root + path).read_bytes() == files[path]

    if all(is_present("", path) for path in files):
        return ""
    root = cache_root().resolve() / "received" / digest(*files, *files.values())
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock"):
        for path, content in files.items():
            if not is_present(str(root), path):
                Path(f"{root}{path}").parent.mkdir(parents=True, exist_ok=True)
                Path(f"{root}{path}").write_bytes(content)
    return str(root)


def _run_batch(parcel: _Parcel, cases: Sequence[Case]) -> list[Result]:
    root = _unpacked(parcel.files)

    def at_home(finding: Finding) -> Finding:
        return replace(finding, sites=tuple(replace(one, file=one.file.removeprefix(root)) for one in finding.sites))

    subject = _rooted(parcel.subject, root)
    sessions.current = sessions.Session(parcel.options)
    with closing(Workers(subject, 1)) as workers:
        return [
            replace(result, findings=tuple(map(at_home, result.findings)), reason=result.reason.replace(root, ""))
            for result in workers.run(cases)
        ]


def _main() -> None:
    with open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # an operator may print while it loads
        try:
            pickle.dump(_run_batch(pickle.load(sys.stdin.buffer), pickle.load(sys.stdin.buffer)), answers)
        except TopropeError as error:
            pickle.dump(error, answers)


if __name__ == "__main__":
    _main()
