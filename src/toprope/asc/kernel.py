"""`@asc.jit`: a Python function as a kernel. It simply runs, once for each block."""

import builtins
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, Generic, TypeVar, overload

import numpy as np

from toprope.asc import scalars
from toprope.asc.prepared import Prepared, key_of, trim
from toprope.asc.runtime.config import KernelType
from toprope.engine.cross_core import Contract
from toprope.engine.hostdata import span_of
from toprope.engine.machine import machine
from toprope.engine.memory import Span
from toprope.errors import UnsupportedError

T = TypeVar("T")

_BUILTINS = vars(builtins) | {"range": scalars.range}


class ConstExpr(Generic[T]):
    """Marks a parameter as known at compile time: it stays the Python value that the caller gave."""


def _is_constant(annotation: object) -> bool:
    return "ConstExpr" in (annotation if isinstance(annotation, str) else repr(annotation))


def _with_kernel_builtins(function: FunctionType) -> FunctionType:
    """The same function over the same globals, except for `range`. A function takes its built-ins when it is made."""
    scope = function.__globals__
    original, scope["__builtins__"] = scope.get("__builtins__", builtins), _BUILTINS
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, function.__closure__)
    scope["__builtins__"], copy.__kwdefaults__ = original, function.__kwdefaults__
    return copy


def _is_tensor(value: object) -> bool:
    return hasattr(value, "__span__") or (hasattr(value, "__dlpack__") and not isinstance(value, np.generic))


def _described(value: Any, addresses: list[int]) -> Any:
    """An argument with a Span for each tensor, whose address is added to the list."""
    if type(value) is np.ndarray or type(value) is Span or _is_tensor(value):
        span = value if type(value) is Span else span_of(value)
        addresses.append(span.address)
        return span
    if type(value) is tuple or (type(value) is list and any(map(_is_tensor, value))):
        return tuple([_described(item, addresses) for item in value])
    return value


class Kernel:
    """Launch it as `kernel[cores](...)`, or call it from another kernel."""

    __kernel__ = True

    def __init__(
        self, function: Callable[..., Any], *, auto_sync: bool, insert_sync: bool, needs_cube: bool, contract: Contract
    ) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"asc.jit needs a Python function, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        self.name = function.__name__
        self.function = _with_kernel_builtins(function)
        self.auto_sync, self.insert_sync, self._needs_cube = auto_sync, insert_sync, needs_cube
        self.contract = contract
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        self.constants = frozenset(each.name for each in parameters if _is_constant(each.annotation))
        self._numbers = [
            place for place, each in enumerate(parameters) if each.annotation in (int, float, "int", "float")
        ]
        self.recordings: dict[object, Any] = {}
        self._prepared: dict[object, Any] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for place in self._numbers:
            if place < len(args) and type(args[place]) in (int, float):
                args = (*args[:place], scalars.run_time(args[place]), *args[place + 1 :])
        try:
            return self.function(*args, **kwargs)
        except Exception as error:
            if not machine.core:
                error.add_note(f"{self.name} was called outside a kernel; launch it as {self.name}[cores](...)")
            raise

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getitem__(self, where: int | tuple[Any, ...]) -> Callable[..., None]:
        """A launch on this many cores. A stream may follow the count; the launch is complete when the call returns."""
        return functools.partial(self._launch, where[0] if isinstance(where, tuple) else where)

    def prepare(self, cores: int, /, *args: Any, **kwargs: Any) -> Prepared:
        """A launch whose tensors are `Span`s, to be bound to addresses later."""
        if self._needs_cube:
            raise UnsupportedError(f"kernel {self.name} is declared for the cube unit, which is not modelled")
        return Prepared(self, cores, args, kwargs)

    def _launch(self, cores: int, /, *args: Any, **kwargs: Any) -> None:
        addresses: list[int] = []
        given = tuple([_described(value, addresses) for value in args])
        positional = len(addresses)
        named = {name: _described(value, addresses) for name, value in kwargs.items()}
        if len(addresses) > positional:  # the signature decides the order of these tensors
            prepared = self.prepare(cores, *given, **named)
            prepared.bind([span.address for span in prepared.spans])()
            return
        key = key_of((cores, given, *named.items()))
        if (known := self._prepared.get(key)) is None:
            known = self._prepared[key] = self.prepare(cores, *given, **named)
            trim(self._prepared)
        known.bind(addresses)()


@overload
def jit(function: Callable[..., Any], /) -> Kernel: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    kernel_type: KernelType | None = None,
    auto_sync: bool = True,
    insert_sync: bool = False,
    matmul_cube_only: bool = False,
    opt_level: int = 3,
    always_compile: bool = False,
    auto_sync_log: str | None = None,
    **unknown: Any,
) -> Any:
    """Make a kernel. `auto_sync=False` turns off the compiler's barriers; options that steer a build do nothing."""
    if unknown:
        raise UnsupportedError(f"the option {min(unknown)} of asc.jit is not modelled")
    needs_cube = matmul_cube_only or (kernel_type is not None and "AIC" in kernel_type.name)
    contract = Contract(vector_only=kernel_type is KernelType.AIV_ONLY)
    make = functools.partial(
        Kernel, auto_sync=auto_sync, insert_sync=insert_sync, needs_cube=needs_cube, contract=contract
    )
    return make(function) if function else make
