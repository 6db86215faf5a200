"""Drops the branches of `#if` that a build for the device surely skips, so that sources can be searched as text."""

import operator
import re

_KNOWN = {"__CCE_AICORE__": "220", "__NPU_ARCH__": "2201", "__DAV_C220_VEC__": "1"}
_UNDEFINED = ("__CCE_KT_TEST__", "__CCE_UT_TEST__", "ASCENDC_CPU_DEBUG", "__DAV_C310__", "__DAV_C220_CUBE__")
_DIRECTIVE = re.compile(r"\s*#\s*(ifdef|ifndef|if|elif|else|endif)\b(.*)")
_DEFINED = re.compile(r"defined\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_TRUE, _FALSE, _UNKNOWN = "1", "0", "?"


def _value(condition: str) -> str:
    """A number, or _UNKNOWN if it depends on other macros."""
    text = _DEFINED.sub(lambda found: _is_defined(found[1] or found[2]), condition)
    while found := re.search(r"\(([^()]*)\)", text):
        text = text.replace(found[0], _value(found[1]), 1)
    for junction, decisive, other in (("||", _TRUE, _FALSE), ("&&", _FALSE, _TRUE)):
        if junction in text:
            truths = [_truth(_value(part)) for part in text.split(junction)]
            return decisive if decisive in truths else _UNKNOWN if _UNKNOWN in truths else other
    if found := re.fullmatch(r"([^=!<>]+)([=!<>]=|[<>])([^=!<>]+)", text):
        left, right = _value(found[1]), _value(found[3])
        return _UNKNOWN if _UNKNOWN in (left, right) else str(int(_COMPARISONS[found[2]](int(left), int(right))))
    if (text := text.strip()).startswith("!"):
        return {_TRUE: _FALSE, _FALSE: _TRUE}.get(_truth(_value(text[1:])), _UNKNOWN)
    return text if text.isdecimal() else _KNOWN.get(text, _UNKNOWN)


def _is_defined(name: str) -> str:
    return _TRUE if name in _KNOWN else _FALSE if name in _UNDEFINED else _UNKNOWN


def _truth(value: str) -> str:
    return value if value == _UNKNOWN else str(int(bool(int(value))))


def for_device(code: str) -> str:
    kept, is_live, is_settled = [], list[bool](), list[bool]()
    for line in code.replace("\\\n", " ").splitlines():
        word, rest = found.groups() if (found := _DIRECTIVE.match(line)) else ("", "")
        if word.startswith("if"):
            is_live.append(True)
            is_settled.append(False)
        if word == "endif":
            del is_live[-1:], is_settled[-1:]
        elif word and is_live:
            condition = {"ifdef": f"defined {rest}", "ifndef": f"!defined {rest}", "else": _TRUE}.get(word, rest)
            holds = _truth(_value(condition))
            is_live[-1] = not is_settled[-1] and holds != _FALSE
            is_settled[-1] |= holds == _TRUE
        elif all(is_live):
            kept.append(line)
    return "\n".join(kept) + "\n"
