"""C++ classes whose methods are Python functions. Headers only declare them, which keeps users' builds short.

    with header.namespace("gert"), header.wrapper("Box"):
        header.declare("int64_t GetSide(size_t index = 0) const", lambda box, index: box.sides[index])

Arguments arrive in order, as `toprope::Object` converts them, with the object first. A parameter that is a reference
and not const arrives as its address. A result that is a reference or a pointer is returned as an address, or as the
object itself if its class is a wrapper.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from toprope import sessions
from toprope.cxx import bridge
from toprope.cxx.declarations import Header, split_list
from toprope.cxx.headers import include_dir
from toprope.cxx.host_calls import latest_error, place_of
from toprope.errors import AclError
from toprope.runtime.status import Refusal, Status, foreign, refusal
from toprope.toolchain import Unit, build_library

_DECLARATION = re.compile(r"(?P<result>.+?[ *&])(?P<name>\w+|operator\[])\((?P<parameters>.*)\)(?P<const> const)?")
_DISPATCH = """#include "toprope/bridge.h"
static toprope::Result dispatch(const char* header, std::initializer_list<toprope::Object> words)
{ return toprope::find(header).call("dispatch", words); }
"""


class ClassHeader(Header):
    """With `reports`, a refused call becomes a finding, and gives its code or a null pointer."""

    def __init__(self, path: str, text: str = "", *, reports: bool = False) -> None:
        super().__init__(path, text)
        self._reports = reports
        self._namespace = self._class = ""
        self._targets: list[tuple[str, str, Callable[..., Any]]] = []
        self._definitions = [f'#include "toprope/{path.rpartition(".")[2]}.h"']

    @contextmanager
    def namespace(self, name: str) -> Iterator[None]:
        self._namespace = name
        with self.block(f"namespace {name}"):
            yield
        self._namespace = ""

    @contextmanager
    def wrapper(self, name: str, base: str = "toprope::Object") -> Iterator[None]:
        self._class = name
        self.text(f"class {name} : public {base} {{ public:")
        yield
        self.text("};")
        self._class = ""

    def declare(self, declaration: str, target: Callable[..., Any]) -> None:
        self.text(f"{declaration};")
        self.define(declaration, target)

    def declare_all(self, targets: Mapping[str, Callable[..., Any]]) -> None:
        for declaration, target in targets.items():
            self.declare(declaration, target)

    def define(self, declaration: str, target: Callable[..., Any]) -> None:
        """Give a body to a function that is declared elsewhere."""
        parts = _DECLARATION.fullmatch(" ".join(declaration.split()))
        assert parts, declaration
        parameters = [text.partition(" = ")[0] for text in split_list(parts["parameters"])]
        arguments = ["*this"] if self._class else []
        for text in parameters:
            is_written = "&" in text and not text.startswith("const")
            arguments.append("(void*)&" * is_written + re.findall(r"\w+", text)[-1])
        result = parts["result"].strip()
        listed = ", ".join([str(len(self._targets)), "TOPROPE_CALLER", *arguments])
        body = f'dispatch("{self.path}", {{{listed}}})'
        if result.endswith("&"):
            body = f"return *{body}.as<{result[:-1]}*>()"
        elif "std::tuple" in result:
            items = ", ".join(
                f"all.item({at}).as<{kind}>()" for at, kind in enumerate(split_list(result.partition("<")[2][:-1]))
            )
            body = f"auto all = {body}; if (all.is_none()) return {{}}; return {{{items}}}"
        elif result != "void":
            body = f"return {body}.as<std::remove_const_t<{result}>>()"
        name = f"{self._class}::" * bool(self._class) + parts["name"]
        definition = f"auto {name}({', '.join(parameters)}){parts['const'] or ''} -> {result} {{ {body}; }}"
        self._definitions.append(f"namespace {self._namespace} {{ {definition} }}" if self._namespace else definition)
        self._targets.append((parts["name"], result, target))

    def dispatch(self, words: list[Any]) -> Any:
        index, caller, *arguments = words
        name, result, target = self._targets[index]
        outer, foreign.place = foreign.place, place_of(caller)
        try:
            if any(argument is ... for argument in arguments):
                raise refusal(Status.INNER, f"{name} is given an object that was destroyed", kind="use-after-free")
            return target(*arguments)
        except AclError as error:
            if not (self._reports and (result == "aclnnStatus" or "*" in result)):
                raise
            latest_error.message = error.message
            if isinstance(error, Refusal):
                sessions.current.report([error.finding])
            return error.code if result == "aclnnStatus" else None
        finally:
            foreign.place = outer

    def definitions(self) -> str:
        return "\n".join(self._definitions)


@cache
def support_library(*modules: str) -> Path:
    """The bodies of what these modules of `api` declare."""
    text = _DISPATCH + "\n".join(bridge.find(f"api.{module}.header").definitions() for module in modules)
    return build_library([Unit(include_dir() / "support.cpp", text, include_dirs=[include_dir()])])
