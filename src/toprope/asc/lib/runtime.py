"""Streams, as pyasc's programs ask for them. A direct launch is complete when its call returns."""

from toprope import sessions


def current_stream() -> None:
    """The default stream, which CANN too spells as null."""


def current_platform() -> str:
    return sessions.current.options.chip.name


def synchronize() -> None:
    """Wait for the default stream, which has nothing pending."""
