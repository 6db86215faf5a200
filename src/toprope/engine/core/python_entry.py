"""The entry for Python: a built-in function, so that a call costs tens of nanoseconds and finds its own line."""

from toprope.engine.core.containers import ask_once
from toprope.engine.core.issue import STOP, issue_at
from toprope.engine.core.records import MAX_RECORD_WORDS
from toprope.engine.core.state import Machine, Request
from toprope.native.language import CInt, Pointer, address_of, at, extern, native, words_at

INSIDE_TOPROPE = -1


# fmt: off
@extern
def PyEval_GetFrame() -> int: raise NotImplementedError
@extern
def PyFrame_GetBack(frame: int) -> int: raise NotImplementedError
@extern
def PyFrame_GetCode(frame: int) -> int: raise NotImplementedError
@extern
def PyFrame_GetLasti(frame: int) -> CInt: raise NotImplementedError
@extern
def Py_DecRef(value: int) -> None: raise NotImplementedError
@extern
def Py_IncRef(value: int) -> None: raise NotImplementedError
@extern
def PyErr_Occurred() -> int: raise NotImplementedError
@extern
def PyLong_AsUnsignedLongLongMask(value: int) -> int: raise NotImplementedError
@extern
def PyLong_FromLongLong(value: int) -> int: raise NotImplementedError
@extern
def PyObject_CallNoArgs(function: int) -> int: raise NotImplementedError
@extern
def PyTuple_New(size: int) -> int: raise NotImplementedError
@extern
def PyTuple_SetItem(items: int, index: int, value: int) -> CInt: raise NotImplementedError
# fmt: on


@native
def current_site(m: Machine) -> int:
    """The site of the innermost frame that is not toprope's own dialect."""
    frame, site = PyEval_GetFrame(), m.core[0].pinned_site
    while frame and not site:
        # A running frame keeps its code and its caller alive, so the references can be dropped at once.
        code = PyFrame_GetCode(frame)
        Py_DecRef(code)
        site = ask_once(m, Request.PYTHON_SITE, code, PyFrame_GetLasti(frame))
        if site != INSIDE_TOPROPE:
            break
        frame, site = PyFrame_GetBack(frame), 0
        Py_DecRef(frame)
    return site


@native
def _pack(m: Machine, arguments: Pointer[int], count: int) -> bool:
    """Flatten integers and tuples of integers into the record."""
    length = suspect = 0
    for index in range(count):
        argument, items, item_count = words_at(arguments[index]), address_of(arguments) + 8 * index, 1
        if argument[m.type_word] == m.tuple_type:
            items, item_count = arguments[index] + 8 * m.items_word, argument[m.type_word + 1]
        for item in range(item_count):
            word = PyLong_AsUnsignedLongLongMask(words_at(items)[item])
            m.record[length & MAX_RECORD_WORDS - 1] = word
            length += 1
            suspect |= word == -1
    return not (suspect and PyErr_Occurred())


@native
def issue_from_python(self: int, arguments: Pointer[int], count: int) -> int:
    """A METH_FASTCALL function that returns None, a word or a tuple of words.

    `self` is the machine's address, and calling it raises whatever keeps the machine from going on.
    """
    m = at(Machine, PyLong_AsUnsignedLongLongMask(self))
    if not address_of(m.core):
        return PyObject_CallNoArgs(self)
    site = current_site(m)
    if not _pack(m, arguments, count):
        return 0
    words = issue_at(m, site, address_of(m.record))
    if words == STOP:
        return PyObject_CallNoArgs(self)
    if words == 0:
        Py_IncRef(m.none)
        return m.none
    if words == 1:
        return PyLong_FromLongLong(m.results[0])
    results = PyTuple_New(words)
    for index in range(words):
        PyTuple_SetItem(results, index, PyLong_FromLongLong(m.results[index]))
    return results
