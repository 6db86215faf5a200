"""A kernel with its arguments, and the choice between running it with all checks and replaying its record."""

import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from toprope import sessions
from toprope.asc.guards import CONSTANTS, Doubt, Guards
from toprope.asc.scalars import SCALAR_TYPES, run_time
from toprope.asc.structs import Struct
from toprope.asc.tensors import GlobalAddress, leave_order_to_compiler
from toprope.dtypes import as_dtype
from toprope.engine.launch import Launch, check_cores
from toprope.engine.memory import Span, allocations_among
from toprope.engine.replay.recording import Recording, undefined_at_start
from toprope.sessions import Options

if TYPE_CHECKING:
    from toprope.asc.kernel import Kernel

_FLOATS = (float, complex, np.inexact)
MAX_RECORDINGS = 64  # of one kernel; the oldest goes first


@dataclass(frozen=True, slots=True)
class _Region:
    """Stands for a tensor among the arguments."""

    number: int


@dataclass(frozen=True, slots=True)
class _Proof:
    """A clean launch, and the bindings that it rested on."""

    key: "_Key"
    recording: Recording
    guards: Guards
    notes: tuple[str, ...]


def _overlaps(addresses: Sequence[int], sizes: Sequence[int]) -> tuple[tuple[int, int, int], ...]:
    """Each region that begins inside another: its number, the other's, and how far in it begins."""
    found, reach, outer = [], 0, 0
    for number in sorted(range(len(addresses)), key=addresses.__getitem__):
        start = addresses[number]
        if start < reach:
            found.append((number, outer, start - addresses[outer]))
        if start + sizes[number] > reach:
            reach, outer = start + sizes[number], number
    return tuple(found)


class Prepared:
    def __init__(self, kernel: "Kernel", cores: int, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.kernel, self.cores = kernel, operator.index(cores)
        check_cores(self.cores)
        self.spans: list[Span] = []
        self._objects: list[object] = []  # arguments that are code or hold it, and so need guards
        try:
            call = kernel.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"kernel {kernel.name}: {error}") from None
        call.apply_defaults()
        for name, value in call.arguments.items():
            try:
                call.arguments[name] = self._convert(name, value, name in kernel.constants)
            except OverflowError as error:
                raise OverflowError(f"argument {name} of kernel {kernel.name}: {error}") from None
        self._args, self._kwargs = call.args, call.kwargs
        self.sizes = [span.size for span in self.spans]
        layout = tuple(span[1:] for span in self.spans)
        self.key = _Key(self.cores, layout, key_of((self._args, *self._kwargs.items())))

    def bind(self, addresses: Sequence[int]) -> "Bound":
        """The launch with its tensors at these addresses, one for each of `spans`."""
        return Bound(self, addresses)

    def check(self, addresses: Sequence[int], *, recording: bool) -> tuple[Any, Launch]:
        """Run with all checks. Returns the log, if it can be replayed, and the launch."""
        spans = [span._replace(address=address) for span, address in zip(self.spans, addresses, strict=True)]
        pointers = [GlobalAddress(span.address, span.dtype, ~number) for number, span in enumerate(spans)]

        def for_block(value: Any) -> Any:
            if type(value) is _Region:
                return pointers[value.number]
            if type(value) is tuple:
                return tuple(map(for_block, value))
            return value.for_kernel() if isinstance(value, Struct) else value

        def run_block(_: int) -> None:
            if self.kernel.insert_sync:
                leave_order_to_compiler()
            try:
                self.kernel.function(
                    *for_block(self._args), **{name: for_block(value) for name, value in self._kwargs.items()}
                )
            except AttributeError as error:
                if error.name != "words":  # calls take these from their tensors unchecked, for speed
                    raise
                clearer = TypeError(f"this call needs a tensor, not {error.obj!r}")
                raise clearer.with_traceback(error.__traceback__) from None

        launch = Launch(
            self.kernel.name,
            self.cores,
            spans,
            run_block,
            auto_sync=self.kernel.auto_sync,
            contract=self.kernel.contract,
            recording=recording,
        )
        return launch.run(), launch

    def guards(self) -> Guards | None:
        try:
            return Guards(self.kernel, *self._objects)
        except (Doubt, RecursionError):
            return None

    def _convert(self, name: str, value: Any, is_constant: bool) -> Any:
        if isinstance(value, Span):
            self.spans.append(value if value.name else value._replace(name=name))
            return _Region(len(self.spans) - 1)
        if type(value) is tuple:
            return tuple(self._convert(f"{name}[{place}]", item, is_constant) for place, item in enumerate(value))
        if isinstance(value, Struct):
            self._objects.append(type(value))
            return value.for_kernel()
        if not isinstance(value, CONSTANTS):
            self._objects.append(value)
        if isinstance(value, np.generic):
            return value.item() if is_constant else SCALAR_TYPES[as_dtype(value.dtype)].of(value.item())
        return value if is_constant else run_time(value)


def key_of(value: Any) -> object:
    """Equal for arguments that give the same launch, wherever their tensors lie. Other objects must be kept alive."""
    kind = type(value)
    if kind is Span:
        return kind, value[1:]
    if kind is tuple:
        return tuple(map(key_of, value))
    if isinstance(value, _FLOATS):  # -0.0 equals 0.0
        return kind, repr(value)
    if isinstance(value, CONSTANTS) or kind is _Region:
        return kind, value
    return value.key() if isinstance(value, Struct) else id(value)


class _Key(tuple[object, ...]):
    """A tuple that works out its hash once."""

    _hash: int

    def __new__(cls, *parts: object) -> "_Key":
        key = super().__new__(cls, parts)
        key._hash = hash(parts)
        return key

    def __hash__(self) -> int:
        return self._hash


class Bound:
    """A launch that is ready to run, any number of times."""

    __slots__ = ("_addresses", "_options", "_prepared", "_proof", "_replay", "_tracked")

    def __init__(self, prepared: Prepared, addresses: Sequence[int]) -> None:
        self._prepared, self._addresses = prepared, addresses
        self._tracked = allocations_among(addresses)
        self._options: Options | None = None
        self._proof: _Proof
        self._replay: Callable[[], object]

    def __call__(self) -> None:
        session = sessions.current
        if not ((session.options is self._options and self._proof.guards.hold()) or self._find_proof(session.options)):
            return self._check(session.options)
        recording = self._proof.recording
        if sys.gettrace() or (self._tracked and not recording.accepts(self._tracked)):
            return self._check(session.options)
        self._replay()
        if self._tracked:
            recording.mark_written(self._tracked)
        if session.keeps_history:
            session.launches.append(
                sessions.Launch(self._prepared.kernel.name, self._prepared.cores, True, self._proof.notes)
            )
        return None

    def _key(self, options: Options) -> object:
        sharing = _overlaps(self._addresses, self._prepared.sizes)
        return self._prepared.key, options.chip.name, options.auto_sync, sharing

    def _find_proof(self, options: Options) -> bool:
        proof = (
            self._prepared.kernel.recordings.get(self._key(options)) if options.replay and not options.profile else None
        )
        if proof is None or not proof.guards.hold():
            return False
        self._proof, self._replay = proof, proof.recording.bind(self._addresses, options.threads)
        self._options, self._prepared.key = options, proof.key  # equal keys that are one object compare at once
        return True

    def _check(self, options: Options) -> None:
        prepared, self._options = self._prepared, None
        guards = prepared.guards() if options.replay and not options.profile else None
        harmless = undefined_at_start(prepared.sizes, self._tracked) if guards else {}
        log, launch = prepared.check(self._addresses, recording=guards is not None)
        if guards and log:
            recordings = prepared.kernel.recordings
            recordings[self._key(options)] = _Proof(prepared.key, Recording(log, harmless), guards, tuple(launch.notes))
            trim(recordings)


def trim(cache: dict[object, Any]) -> None:
    for key in list(cache)[:-MAX_RECORDINGS]:
        cache.pop(key, None)
