"""Turn Ascend C's launch syntax into C++, keeping every line where it was. The input is already preprocessed.

A kernel's body becomes a closure that the kernel function hands to toprope, so calling the function only gathers its
arguments, with C++'s own conversions and template deduction. The launch follows the call:

    __global__ void add(float* x) { BODY }   void add(float* x) { return enter("add", [=]() { BODY }, {{"x", x}}); }
    add<<<8, nullptr, stream>>>(x);          add(x), launch(8, nullptr, stream);
"""

import re
from collections.abc import Iterator

from toprope.cxx.declarations import split_list

_RAW = r'R"(?P<fence>\w*)\((?s:.*?)\)(?P=fence)"'
_OPAQUE = rf"""^\#.*|(?:u8|[uUL])?{_RAW}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|\d[\w']*"""
_TOKEN = re.compile(rf"{_OPAQUE}|operator\s*<<|\w+|<<<|>>>(?=(?:\s|#.*\n)*\()|[(){{}};]", re.MULTILINE)
_CANDIDATE = re.compile(rf"{_RAW}|<<<|toprope_global")
_LAYOUT = re.compile(r"\n(?:#.*\n)*")  # a line break, with the preprocessor's line markers
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)|\[\[.*?]]")
_CORE = re.compile(r"toprope_core\(")
_SIGNATURE = re.compile(r"(\w+)\s*(?:<[^()]*>)?\s*$")
_PARAMETER_NAME = re.compile(r".*?(?:[*&]|(?P<pack>\.\.\.)|[\w>]\s)\s*(?P<name>\w+)\s*(?:\[.*])?")
_TYPE_WORDS = re.compile(
    r"\b(?:const|volatile|struct|class|enum|typename|__restrict(?:__)?)\b|(?<=\w\s)(?:int|long|short|char)\b"
)

Edit = tuple[int, int, str]


def rewrite(text: str) -> str:
    pieces, done = [], 0
    for start, end, replacement in sorted(_edits(text)):
        pieces += [text[done:start], replacement]
        done = end
    return "".join([*pieces, text[done:]])


def _edits(text: str) -> Iterator[Edit]:
    # Only lines with a candidate are read as tokens: standard headers make up most of the text.
    for found in _CANDIDATE.finditer(text):
        tokens = _TOKEN.finditer(text, text.rfind("\n", 0, found.start()) + 1)
        token = next(token for token in tokens if token.end() > found.start())
        if token[0] == "<<<":
            yield from _launch(text, token.start())
        elif token[0] == "toprope_global":
            yield from _kernel(text, token.start())


def _next(text: str, start: int, *wanted: str) -> int:
    """The position of the first wanted token outside any brackets that open after `start`, or -1."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if depth == 0 and token[0] in wanted:
            return token.start()
        depth += (token[0] in ("(", "{")) - (token[0] in (")", "}"))
        if depth < 0:
            break
    return -1


def _one_line(text: str) -> str:
    return _LAYOUT.sub(" ", text)


def _launch(text: str, start: int) -> Iterator[Edit]:
    # Anything malformed stays as it is, for the compiler to report.
    end, following = -1, start
    while (following := _next(text, following + 3, ">>>", "<<<", ";")) >= 0 and text[following] == ">":
        end = following  # an earlier one closes template arguments
    if end >= 0 and (closing := _next(text, _next(text, end, "(") + 1, ")")) >= 0:
        configuration = text[start + 3 : end]
        yield start, end + 3, "".join(_LAYOUT.findall(configuration))
        yield closing + 1, closing + 1, f", ::toprope::launch({_one_line(configuration)})"


def _kernel(text: str, marker: int) -> Iterator[Edit]:
    statement = max(text.rfind(stop, 0, marker) for stop in ";{}") + 1
    position = text.rindex("__attribute__", 0, marker)
    end = _next(text, position, "{", ";")
    if end < 0:
        return
    head = _ATTRIBUTE.sub(lambda found: " " * len(found[0]), text[position:end])
    if "(" not in head or not (name := _SIGNATURE.search(_one_line(head[: head.index("(")]))):
        return
    opening = position + head.index("(")
    closing = _next(text, opening + 1, ")")
    parameters = split_list(_one_line(text[opening + 1 : closing]))
    if "toprope::AICPU" in text[statement:end] and parameters:
        yield closing, closing, ", ..."  # a launch adds the size of the argument
    if text[end] == "{" and (last := _next(text, end + 1, "}")) >= 0:
        cores = _cores(text, statement, last)
        yield end, end, f'{{ return ::toprope::enter("{name[1]}", {cores}, [=]() mutable '
        yield last + 1, last + 1, f", {{{', '.join(_arguments(parameters))}}}); }}"


def _arguments(parameters: list[str]) -> Iterator[str]:
    for parameter in parameters:
        if named := _PARAMETER_NAME.fullmatch(_TYPE_WORDS.sub("", parameter.partition("=")[0]).strip()):
            yield f'{{"{named["name"]}", {named["name"]}}}{named["pack"] or ""}'


def _cores(text: str, start: int, end: int) -> str:
    """An expression for the kind of core, from the qualifiers and the KERNEL_TASK_TYPE lines."""
    default, choices = "::toprope::VECTORS", ""
    for found in _CORE.finditer(text, start, end):
        kind, *condition = split_list(_one_line(text[found.end() : _next(text, found.end(), ")")]))
        if condition:
            choices += f"{condition[0]} ? {kind} : "
        else:
            default = kind
    return choices + default
