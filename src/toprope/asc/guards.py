"""Decides whether a kernel would do the same again: it must read only constants, and none may have been rebound."""

import builtins
import dis
import enum
import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping
from itertools import product
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from toprope.asc.structs import Field
from toprope.dtypes import DType

CONSTANTS = (int, float, complex, str, bytes, range, type(None), enum.Enum, DType, np.number, np.bool_)
_INERT = (*CONSTANTS, Field, MemberDescriptorType)
_PURE_BUILTINS = frozenset(
    "abs all any bool dict divmod enumerate filter float frozenset int isinstance issubclass iter len list map max min "  # noqa: SIM905
    "next object pow range reversed round set slice sorted str sum super tuple type zip".split()
)
_PURE_MODULES = ("toprope.asc", "math", "operator", "_operator", "itertools")
_SIDE_EFFECTS = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"})
_REFLECTION = frozenset({"__globals__", "__dict__", "__defaults__"})
_ABSENT = object()
_HEAP_TYPE = 1 << 9  # the flag of a class that is not built into an extension


class Doubt(Exception):
    """The kernel reaches something whose effect cannot be told."""


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


@functools.lru_cache(1024)
def _names_used(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that a function reads, and the attributes that it reads or writes."""
    instructions = [each for part in _nested_code(code) for each in dis.get_instructions(part)]
    for each in instructions:
        if each.opname in _SIDE_EFFECTS or (each.opname == "STORE_DEREF" and each.argval in code.co_freevars):
            raise Doubt
    names = frozenset(each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    attributes = frozenset(each.argval for each in instructions if each.opname.endswith(("_ATTR", "_METHOD")))
    if attributes & _REFLECTION:
        raise Doubt
    return names, attributes


class Guards:
    """Every binding that some values can reach, as it is now. Raises Doubt."""

    def __init__(self, *roots: object) -> None:
        self._bindings: dict[tuple[int, str], tuple[Mapping[str, Any], str, object]] = {}
        self._members: list[tuple[object, str, object]] = []  # of functions and closure cells
        self._seen: dict[int, object] = {}
        self._namespaces: list[ChainMap[str, Any]] = []
        self._attributes: set[str] = set()
        for root in roots:
            self._visit(root)
        # A module or a class can be passed around, so any attribute that any function names might be read from it.
        count = -1
        while count != len(self._bindings):
            count = len(self._bindings)
            for namespace in list(self._namespaces):
                for name, layer in product(self._attributes.intersection(namespace), namespace.maps):
                    self._bind(layer, name)

    def hold(self) -> bool:
        for namespace, name, value in self._bindings.values():
            if namespace.get(name, _ABSENT) is not value:
                return False
        for owner, name, value in self._members:  # noqa: SIM110 (this runs before every replay)
            if getattr(owner, name) is not value:
                return False
        return True

    def _bind(self, namespace: Mapping[str, Any], name: str) -> None:
        if (id(namespace), name) not in self._bindings:
            value = namespace.get(name, _ABSENT)
            self._bindings[id(namespace), name] = namespace, name, value
            if value is not _ABSENT:
                self._visit(value)

    def _visit(self, value: Any) -> None:
        if isinstance(value, _INERT) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if hasattr(type(value), "__kernel__"):
            self._visit(value.function)
        elif isinstance(value, tuple | frozenset):
            for item in value:
                self._visit(item)
        elif _is_trusted(value):
            return
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, ModuleType):
            self._namespaces.append(ChainMap(vars(value)))
            if value.__name__ != "toprope":  # whose own only imports lazily
                self._bind(vars(value), "__getattr__")
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, staticmethod | classmethod | property):
            self._visit(value.fget if isinstance(value, property) else value.__func__)
        elif getattr(getattr(value, "__dataclass_params__", None), "frozen", False):
            self._visit((type(value), *(getattr(value, name) for name in value.__dataclass_fields__)))
        else:
            raise Doubt

    def _visit_function(self, function: FunctionType) -> None:
        names, attributes = _names_used(function.__code__)
        self._attributes |= attributes
        self._namespaces.append(ChainMap(vars(function)))
        for name in names - function.__globals__.keys():
            is_exception = isinstance(kind := getattr(builtins, name, None), type) and issubclass(kind, Exception)
            if name not in _PURE_BUILTINS and not is_exception and not name.startswith("@"):
                raise Doubt
        for name in names:
            self._bind(function.__globals__, name)
        try:
            cells = [(cell, "cell_contents", cell.cell_contents) for cell in function.__closure__ or ()]
        except ValueError:  # a variable that is not bound yet
            raise Doubt from None
        self._members += [*cells, (function, "__code__", function.__code__)]  # notebooks reload code in place
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self._visit((*(value for *_, value in cells), *defaults))

    def _visit_class(self, kind: type) -> None:
        if kind.__module__ == "builtins" and kind.__name__ not in _PURE_BUILTINS:
            raise Doubt
        bases = [base for base in kind.__mro__ if base.__module__ != "builtins" and not _is_trusted(base)]
        if not all(base.__flags__ & _HEAP_TYPE for base in bases):
            raise Doubt
        self._namespaces.append(ChainMap(*map(vars, bases)))  # type: ignore[arg-type]
        for base in bases:
            for name, member in vars(base).items():
                if name.startswith("__") and name != "__repr__" and callable(member):  # called without being named
                    self._bind(vars(base), name)


def _is_trusted(value: object) -> bool:
    """The dialect's own functions and classes, and pure ones. An instance of such a class can still change."""
    if not isinstance(value, ModuleType) and not callable(value):
        return False
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
    return isinstance(value, enum.EnumType) or home.startswith("toprope.asc.") or home in _PURE_MODULES
