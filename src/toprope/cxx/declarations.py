"""C++ functions that are Python functions. A declaration gives the header its text and the call its arguments.

    header.function(
        "template <typename T, bool reuse = false> void Sigmoid(Local<T> dst, Local<T> src, [uint32_t count])", sigmoid
    )

A declaration is C++ with a few additions:

- Parameters reach Python by keyword. Those without a name, or whose name starts with `_`, do not. A template's values
  count as parameters, and so do its types if their names are in lower case: they arrive as dtypes.
- `Local<T>` and `Global<T>` are tensors. They and structs are passed by reference.
- `[a, b]` is a group that may be left out, and makes two overloads.
- `int64_t dims[rank]` is a pointer that arrives as a list; the length is a number or another parameter.
- `out uint32_t& size` or `out void** pointer` is set from the result. Several results come as a tuple, the function's
  own value first.
- A type that no codec knows is converted to a `toprope::Object`.
"""

import ctypes
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, TypeVar

from toprope.cxx import codecs
from toprope.cxx.codecs import CODECS, POINTER, TEMPLATES, Codec, snake_case
from toprope.dtypes import BY_CODE, DTYPES, DType, float32
from toprope.errors import AclError
from toprope.runtime.status import Status, refusal

# Functions that return one of these types return 0, and their Python functions raise AclError for anything else.
NULL_POINTER_STATUS = {"aclError": Status.INVALID_PARAM, "aclnnStatus": Status.PARAM_NULLPTR}
_MAX_OVERLOADS = 100
_BY_CXX_NAME = {dtype.cxx: dtype for dtype in DTYPES}

Target = TypeVar("Target", bound=Callable[..., Any])

_DECLARATION = re.compile(
    r"(?:template *<(?P<template>.*?)> +)?(?P<result>[\w: ]+(?:<\w+>)?[ *]+)(?P<name>\w+)\((?P<parameters>.*)\)"
)
_PARAMETER = re.compile(
    r"(?P<out>out )?(?P<type>.+?)(?:(?<=[ *&])(?P<name>\w+))?(?:\[(?P<length>\w+)])?(?: = (?P<default>.+))?"
)


def split_list(text: str, separator: str = ",") -> list[str]:
    """The items of a C++ list. Separators inside brackets of any kind do not count."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "<([{") - (character in ">)]}")
        if character == separator and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


@dataclass(frozen=True)
class Parameter:
    type: str
    name: str
    length: str | None = None
    default: str | None = None
    out: bool = False
    is_result: bool = False

    @classmethod
    def parse(cls, text: str, position: str) -> "Parameter":
        parts = _PARAMETER.fullmatch(text)
        assert parts, text
        name = parts["name"] if parts["name"] not in (None, "_") else f"_{position}"
        return cls(parts["type"].strip(), name, parts["length"], parts["default"], bool(parts["out"]))

    @property
    def is_type(self) -> bool:
        return self.type == "typename"

    @cached_property
    def through_pointer(self) -> bool:
        """Whether the value lies where the parameter points."""
        return self.length is not None or (self.out and not self.is_result and self.type.endswith("*"))

    @property
    def value_type(self) -> str:
        bare = re.sub(r"\bconst\b|\w+::|[ &]", "", self.type)
        return bare[:-1] if self.through_pointer and not self.length else bare

    @property
    def is_passed(self) -> bool:
        return not self.name.startswith("_")

    def codec(self, dtypes: Mapping[str, DType]) -> Codec | None:
        """None if the type is not known. `dtypes` are the template's."""
        name, _, element = self.value_type.rstrip(">").partition("<")
        if name in TEMPLATES:
            return TEMPLATES[name](dtypes.get(element) or _BY_CXX_NAME[element])
        if name.endswith("*"):
            return CODECS.get(name, POINTER)
        return CODECS.get(dtypes[name].cxx if name in dtypes else name)

    def render(self, type_text: str | None = None) -> str:
        text = re.sub(r"\b(Local|Global)<", r"AscendC::\1Tensor<", type_text or self.type)
        brackets = "[]" if self.length else ""
        return f"{text} {self.name}{brackets}" + (f" = {self.default}" if self.default else "")


@dataclass(frozen=True)
class Overload:
    name: str
    template: list[Parameter]
    parameters: list[Parameter]
    result: str

    @classmethod
    def parse_all(cls, declaration: str) -> Iterator["Overload"]:
        parts = _DECLARATION.fullmatch(" ".join(declaration.split()))
        assert parts, declaration
        template = [
            Parameter.parse(text, f"t{index}") for index, text in enumerate(split_list(parts["template"] or ""))
        ]
        choices = [
            [[], split_list(text[1:-1])] if text[0] == "[" else [[text]] for text in split_list(parts["parameters"])
        ]
        for groups in itertools.product(*choices):
            parameters = [Parameter.parse(text, str(index)) for index, text in enumerate(itertools.chain(*groups))]
            yield cls(parts["name"], template, parameters, parts["result"].strip())

    @cached_property
    def types(self) -> list[str]:
        return [item.name for item in self.template if item.is_type]

    @cached_property
    def values(self) -> list[Parameter]:
        """C++ passes the address of each type's code, and then of each of these."""
        result = [] if self.result == "void" else [Parameter(self.result, "result", out=True, is_result=True)]
        return [*result, *(item for item in self.template + self.parameters if item.is_passed and not item.is_type)]

    def render(self, header: str, index: int) -> str:
        any_dtypes = dict.fromkeys(self.types, float32)
        deduced = {name for name in self.types if any(f"<{name}>" in item.type for item in self.parameters)}

        def declare(item: Parameter) -> str:
            codec = item.codec(any_dtypes)
            if item.type in deduced:  # a scalar converts to the tensors' type
                return item.render(f"toprope::Same<{item.type}>")
            if codec and codec.by_reference and "&" not in item.type:
                return item.render(f"const {item.type.removeprefix('const ')}{'' if item.length else '&'}")
            return item.render()

        addresses = [f"toprope::dtype_code<{name}>" for name in self.types]
        addresses += [item.name if item.codec(any_dtypes) else f"toprope::Object({item.name})" for item in self.values]
        body = f'toprope::forward("{header}", {index}, TOPROPE_CALLER, {{{", ".join(addresses)}}});'
        if self.result != "void":
            body = f"{Parameter(self.result, 'result').render()}{{}}; {body} return result;"
        template = f"template <{', '.join(item.render() for item in self.template)}> " if self.template else ""
        head = Parameter(self.result, self.name).render()
        return f"{template}TOPROPE_API {head}({', '.join(map(declare, self.parameters))}) {{ {body} }}"

    @cached_property
    def _plans(self) -> dict[tuple[int, ...], tuple[dict[str, DType], list[tuple[int, Parameter, Codec]]]]:
        return {}

    def _plan(self, codes: tuple[int, ...]) -> tuple[dict[str, DType], list[tuple[int, Parameter, Codec]]]:
        """The dtype arguments, and each value with its slot. Arrays come last, after their lengths."""
        dtypes = {name: BY_CODE[code] for name, code in zip(self.types, codes, strict=True) if code in BY_CODE}
        values = [
            (slot, item, item.codec(dtypes) or codecs.OBJECT) for slot, item in enumerate(self.values, len(codes))
        ]
        values.sort(key=lambda value: not (value[1].length or "0").isdigit())
        return {name: dtype for name, dtype in dtypes.items() if name.islower()}, values

    def call(self, target: Callable[..., Any], table: int) -> None:
        slots = (ctypes.c_size_t * (len(self.types) + len(self.values))).from_address(table)[:]
        codes = tuple([ctypes.c_int.from_address(slot).value for slot in slots[: len(self.types)]])
        dtypes, values = self._plans.get(codes) or self._plans.setdefault(codes, self._plan(codes))
        arguments: dict[str, Any] = dict(dtypes)
        outputs = []
        for slot, item, codec in values:
            address = POINTER.read(slots[slot]) if item.through_pointer else slots[slot]
            if item.length:
                codec = codecs.array(codec, int(item.length) if item.length.isdigit() else arguments[item.length])
            if not item.out:
                arguments[item.name] = codec.read(address) if address or not codec.size else None
            elif not address:
                raise self.null(item.name)
            elif not (item.is_result and self.result in NULL_POINTER_STATUS):
                outputs.append((codec, address))
        result = target(**arguments)
        for (codec, address), value in zip(outputs, result if len(outputs) > 1 else [result], strict=False):
            codec.write(address, value)

    def null(self, parameter: str) -> AclError:
        return refusal(NULL_POINTER_STATUS.get(self.result, Status.INVALID_PARAM), f"{self.name}: {parameter} is null")

    def set_result(self, table: int, value: int) -> None:
        if self.result in NULL_POINTER_STATUS:
            CODECS["int"].write(POINTER.read(table + POINTER.size * len(self.types)), value)


class Header:
    """A generated header. A module of toprope.cxx.api named `x` holds one as `header`, which becomes toprope/x.h."""

    def __init__(self, path: str, text: str = "") -> None:
        """`path` is the module's `__name__`, or any "module.name" under which `bridge.find` gives this header."""
        self.path = path.removeprefix("toprope.cxx.") + (".header" if path.startswith("toprope.") else "")
        self._parts: list[str | int] = ['#pragma once\n#include "toprope/bridge.h"', text]
        self._functions: list[tuple[str, Callable[..., Any]]] = []
        self._overloads: dict[int, Overload] = {}

    def text(self, text: str) -> None:
        """Add C++ as it stands."""
        self._parts.append(text)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        """Put what is added meanwhile inside `opening { }`: a namespace, or `extern "C"`."""
        self.text(f"{opening} {{")
        yield
        self.text("}")

    def function(self, declaration: str, target: Callable[..., Any]) -> None:
        self._parts.append(len(self._functions))
        self._functions.append((declaration, target))

    def implements(self, declaration: str) -> Callable[[Target], Target]:
        """`function` as a decorator."""

        def register(target: Target) -> Target:
            self.function(declaration, target)
            return target

        return register

    def enum(self, members: type[Enum] | Mapping[str, int], name: str = "", *, prefix: str | None = None) -> None:
        """An `enum class`, or with a `prefix` for its members a plain enum. Those of a mapping arrive as integers."""
        if isinstance(members, Mapping):
            values, CODECS[name] = members, CODECS["int"]
        else:
            values, name = {key: member.value for key, member in members.__members__.items()}, name or members.__name__
            known = {member.value: member for member in members}
            CODECS[name] = CODECS["int"].converting(lambda value: known.get(value, value), int)
        listed = ", ".join(f"{prefix or ''}{key} = {value}" for key, value in values.items())
        self.text(f"enum {'class ' if prefix is None else ''}{name} : int {{ {listed} }};")

    def struct(
        self,
        name: str,
        make: Callable[..., Any],
        fields: str,
        *,
        required: int | None = None,
        body: str = "",
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        """A struct of `fields` ("uint8_t repeatTime = 1, stride; ..."), which arrives as `make(repeat_time=...)`.

        A field written with a leading `_` stays in C++, and `aliases` gives fields second names.
        The constructor takes the fields in order, and needs the first
        `required` of them, or all. With `required=0` the struct is an aggregate instead.
        """
        members = []
        for declaration in split_list(fields, ";"):
            first, *others = split_list(declaration)
            members.append(Parameter.parse(first, ""))
            members += [Parameter.parse(f"{members[-1].type} {other}", "") for other in others]
        layout, lines, taken, kept = {}, [], [], []
        for position, item in enumerate(members):
            codec, field, default = item.codec({}), item.name.lstrip("_"), item.default or "{}"
            assert codec, f"{name}: unknown type {item.type}"
            layout[snake_case(item.name)] = codecs.array(codec, int(item.length)) if item.length else codec
            if item.length:
                lines.append(f"{item.type} {field}[{item.length}] = {default};")
                taken.append(f"const {item.type} {field}_[]")
                kept.append(f"for (int index = 0; index < {item.length}; ++index) {field}[index] = {field}_[index];")
            else:
                member, alias = f"{item.type} {field} = {default};", (aliases or {}).get(field)
                lines.append(f"union {{ {member} {item.type} {alias}; }};" if alias else member)
                taken.append(f"{item.type} {field}_" + (f" = {default}" if required and position >= required else ""))
                kept.append(f"{field} = {field}_;")
        CODECS[name] = codecs.record(make, layout)
        if required != 0:
            lines.append(
                f"{name}() = default; TOPROPE_UNCHECKED constexpr {name}({', '.join(taken)}) {{ {' '.join(kept)} }}"
            )
        self.text(f"struct {name} {{ {' '.join([*lines, body])} }};")

    def render(self) -> str:
        def lines(part: str | int) -> Iterable[str]:
            if isinstance(part, str):
                return [part]
            overloads = enumerate(Overload.parse_all(self._functions[part][0]), part * _MAX_OVERLOADS)
            return [overload.render(self.path, index) for index, overload in overloads]

        return "\n".join(line for part in self._parts for line in lines(part)) + "\n"

    def call(self, index: int, caller: int, table: int) -> None:
        declaration, target = self._functions[index // _MAX_OVERLOADS]
        if index not in self._overloads:
            self._overloads[index] = list(Overload.parse_all(declaration))[index % _MAX_OVERLOADS]
        self.invoke(self._overloads[index], target, caller, table)

    def invoke(self, overload: Overload, target: Callable[..., Any], caller: int, table: int) -> None:
        """Make the call. `caller` is the return address in the user's code; subclasses put it to use."""
        overload.call(target, table)
