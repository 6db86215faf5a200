"""The logging and check macros of host code. Errors explain a refusal; other levels print as CANN's variables ask."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from toprope.cxx.classes import ClassHeader
from toprope.cxx.host_calls import latest_error
from toprope.findings import Site

header = ClassHeader(__name__, "#include <cstdio>\n#include <sstream>")

_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")
_ERROR = _LEVELS.index("ERROR")
_ASPECTS = "ARGUMENT CONFIG DTYPE FORMAT GRAPH_NODE LISTSIZE SHAPE SHAPEDIM SHAPESIZE STRIDE TENSORNUM VALUE"


class _Listener(threading.local):
    errors: list[Site] | None = None


_listener = _Listener()


@contextmanager
def collected() -> Iterator[list[Site]]:
    """The errors that are logged meanwhile, each as the note of its line. They are not printed."""
    outer, errors = _listener.errors, list[Site]()
    _listener.errors = errors
    try:
        yield errors
    finally:
        _listener.errors = outer


def _is_printed(level: int) -> bool:
    least = os.environ.get("ASCEND_GLOBAL_LOG_LEVEL", str(_ERROR))
    return os.environ.get("ASCEND_SLOG_PRINT_TO_STDOUT") == "1" and str(level) >= least


def _write(level: int, file: str, line: int, message: str) -> None:
    site = Site(os.path.normpath(file), line, message.strip())
    text = f"[{_LEVELS[level]}] {site.file}:{line}: {site.note}"
    if level == _ERROR:
        latest_error.message = site.note
        if _listener.errors is not None:
            _listener.errors.append(site)
    if _is_printed(level):
        print(text, flush=True)
    elif _listener.errors is None:
        print(text, file=sys.stderr)


with header.namespace("toprope"):
    header.declare("bool is_logged(int level)", lambda level: level == _ERROR or _is_printed(level))
    header.declare("void write_log(int level, const char* file, int line, const char* message)", _write)
    header.text("""inline void log_format(int level, const char* file, int line, const char* format = "", ...)
{
    char message[1024];
    __builtin_va_list arguments;
    __builtin_va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    __builtin_va_end(arguments);
    write_log(level, file, line, message);
}
template <typename... Parts> std::string listed(const Parts&... parts)
{
    std::ostringstream text;
    ((text << "; " << parts), ...);
    return text.str();
}""")
header.text("""
#define TOPROPE_LOG(level, ...) \\
    (::toprope::is_logged(level) ? ::toprope::log_format(level, __FILE__, __LINE__ __VA_OPT__(,) __VA_ARGS__) : void())
#define TOPROPE_INVALID(what, name, ...) TOPROPE_LOG(3, "invalid " what "%s", ::toprope::listed(__VA_ARGS__).c_str())
#define OP_LOGE_WITHOUT_REPORT OP_LOGE
#define REPORT_INNER_ERR_MSG(...) void()
#define OP_CHECK_IF(condition, log, leave) do { if (condition) { log; leave; } } while (0)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \\
    OP_CHECK_IF((pointer) == nullptr, OP_LOGE(, "%s is null", #pointer), return ge::GRAPH_FAILED)""")
for _level, _name in enumerate(_LEVELS):
    header.text(f"#define OP_LOG{_name[0]}(subject, ...) TOPROPE_LOG({_level}, __VA_ARGS__)")
    header.text(f"#define D_OP_LOG{_name[0]} OP_LOG{_name[0]}")
    header.text(f"#define ASC_CPU_LOG_{_name}(...) TOPROPE_LOG({_level}, __VA_ARGS__)")
for _aspect in _ASPECTS.split():
    for _suffix in ("", "_WITH_REASON", "S_WITH_REASON"):
        header.text(
            f'#define OP_LOGE_FOR_INVALID_{_aspect}{_suffix}(...) TOPROPE_INVALID("{_aspect.lower()}", __VA_ARGS__)'
        )
for _name in ("INPUT", "ATTR", "ATTR_SIZE", "INPUT_SHAPE", "INPUT_DTYPE", "INPUT_FORMAT", "INPUT_SHAPESIZE"):
    header.text(f'#define OP_LOGE_WITH_INVALID_{_name}(...) TOPROPE_INVALID("{_name.lower()}", __VA_ARGS__)')
for _name in ("OPEN", "PARSE", "PATH"):
    header.text(f'#define OP_LOGE_FOR_FILE_{_name}(...) TOPROPE_INVALID("file", __VA_ARGS__)')

ALIASES = {"toprope/logs.h": "utils/log/asc_cpu_log.h"}
