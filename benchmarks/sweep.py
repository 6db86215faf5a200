"""The time of a default `toprope test`, with and without the operator's build.

python benchmarks/sweep.py [OPERATOR_FOLDER ...]

The target is 30 s for one elementwise operator, build included. All runs use a cache of their own, so the first row
also pays for what is built once for each installation: the engine and the precompiled headers.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import seconds


def main(folders: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as scratch:

        def toprope(*arguments: object) -> str:
            command = [sys.executable, "-m", "toprope", *map(str, arguments)]
            environment = os.environ | {"TOPROPE_CACHE": f"{scratch}/cache"}
            done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
            assert done.returncode in (0, 1), done.stdout + done.stderr
            return done.stdout.splitlines()[-1].partition(" in ")[0]

        def sweep(title: str, *arguments: object) -> None:
            tallies: list[str] = []
            took = seconds(lambda: tallies.append(toprope("test", *arguments)))
            print(f"{title}: {took:.1f} s ({tallies[0]})", flush=True)

        toprope("new", "first", "--cxx")
        toprope("new", "second", "--cxx")
        toprope("new", "python_op")
        sweep("C++ template, empty cache", "first")
        sweep("C++ template, build included", "second")
        sweep("C++ template, built", "second")
        sweep("C++ template, built, one process", "second", "-j", 1)
        sweep("Python template", "python_op")
        sweep("built-in Adam", "adam_apply_one_with_decay_assign")
        for folder in folders:
            sweep(f"{folder.name}, build included", folder)
            sweep(f"{folder.name}, built", folder)


if __name__ == "__main__":
    main([Path(argument).resolve() for argument in sys.argv[1:]])
