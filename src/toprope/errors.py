"""The exceptions that toprope raises. Each knows the exit status that it gives the command line."""

import signal
from collections.abc import Sequence

from toprope.findings import Finding


class TopropeError(Exception):
    exit_status = 1


class KernelError(TopropeError):
    """A launch had at least one error finding."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.findings))


class AclError(TopropeError):
    """A host call was refused. `code` is the number that CANN returns for it."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} (code {int(self.code)})"


class UsageError(TopropeError, ValueError):
    """toprope was given an option or a file that it cannot use."""

    exit_status = 2


class BuildError(TopropeError):
    """Source code did not compile, or there is no compiler."""

    exit_status = 2


class UnsupportedError(TopropeError):
    """The program needs something that toprope does not model. That is neither a fault nor a pass."""

    exit_status = 3


class UnmodelledName(UnsupportedError, AttributeError):
    """A name of the vendor's API that toprope lacks. `hasattr` can still ask for it."""


def exit_status_of(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return 128 + signal.SIGINT
    return error.exit_status if isinstance(error, TopropeError) else 1


def message_of(error: BaseException) -> str:
    text = "interrupted" if isinstance(error, KeyboardInterrupt) else str(error)
    return "\n".join([text, *getattr(error, "__notes__", ())])
