"""acl/acl.h: devices, contexts, streams, events and memory, on the Python runtime."""

import ctypes
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from toprope import sessions
from toprope.cxx import bridge, launches
from toprope.cxx.codecs import CODECS
from toprope.cxx.host_calls import HostHeader, latest_error, place_of, required
from toprope.dtypes import DT_NAMES
from toprope.engine.launch import MAX_BLOCKS
from toprope.engine.memory import POISON, Span
from toprope.errors import AclError, UnsupportedError
from toprope.findings import Finding
from toprope.runtime import device, plan_cache, streams
from toprope.runtime.status import Status, foreign, here, refusal
from toprope.runtime.streams import Event, Stream
from toprope.runtime.tensors import Format

header = HostHeader(__name__, "#include <stddef.h>\n#include <stdint.h>")
ALIASES = {"toprope/acl.h": "acl/acl.h acl/acl_base.h acl/acl_rt.h acl/acl_mdl.h acl/acl_op.h"}

REPEAT_INITIALIZE, INVALID_DEVICE = 100002, 107001
_ERRORS = {
    "NONE": 0,
    "INVALID_PARAM": Status.INVALID_PARAM,
    "UNINITIALIZE": 100001,
    "REPEAT_INITIALIZE": REPEAT_INITIALIZE,
    "BAD_ALLOC": 200000,
    "INTERNAL_ERROR": 500000,
    "FAILURE": 500001,
    "RT_INVALID_DEVICEID": INVALID_DEVICE,
    "RT_MEMORY_ALLOCATION": Status.MEMORY_ALLOCATION,
}
_UNMODELLED_TYPES = {"DT_UNDEFINED": -1, "STRING": 13, "COMPLEX64": 16, "COMPLEX128": 17, "COMPLEX32": 33}
_DEVICES = 8  # all of them are the one simulated device


class Context:
    pass


@dataclass(eq=False)
class Graph:
    """Work that was captured from streams, to run later."""

    tasks: list[tuple[str, Callable[[Stream], object]]] = field(default_factory=list)


class _Current(threading.local):
    device = 0
    context: Context | None = None


_current, _default_stream, _initialised = _Current(), Stream(), set[None]()
_captures: dict[Stream | Event, Graph] = {}


_DETERMINISTIC = 0
_options: dict[int, int] = {}  # by aclSysParamOpt


def deterministic_level() -> int:
    return _options.get(_DETERMINISTIC, 0)


def _set_option(option: int, value: int) -> None:
    _options[option] = value
    plan_cache.reset()  # tiling can ask for it


def submit(stream: Stream | None, name: str, work: Callable[[Stream], object]) -> None:
    """Run `work` on the stream, unless that is being captured."""
    stream = stream or _default_stream
    if stream in _captures:
        _captures[stream].tasks.append((name, work))
    else:
        work(stream)


def launch(caller: int, blocks: int, stream: int) -> None:
    """`kernel<<<blocks, reserved, stream>>>(...)`, whose call has just been made."""
    call = launches.take_call()
    outer, foreign.place = foreign.place, place_of(caller)
    try:
        submit(stream_at(stream), call.name, partial(_run, call, blocks))
    except AclError as error:  # a launch has no return code
        sessions.current.report([error.finding], fatal=True)  # type: ignore[attr-defined]
    finally:
        foreign.place = outer


def stream_at(handle: int) -> Any:
    cell = np.array([handle], np.uintp)
    return CODECS["aclrtStream"].read(cell.ctypes.data)


def _run(call: launches.Call, blocks: int, stream: Stream) -> None:
    if not 1 <= blocks <= MAX_BLOCKS:
        message = f"{call.name} is launched on {blocks:,} blocks, but needs 1 to {MAX_BLOCKS:,}"
        raise refusal(Status.INVALID_PARAM, message, kind="launch-contract")
    spans: dict[int, Span] = {}
    for name, address in call.pointers.items():
        if memory := device.memory_at(address):
            memory.check_alive(f"argument {name} of {call.name}")
            spans.setdefault(memory.address, Span(memory.address, memory.size, name=name))
    if call.cores == launches.AICPU:
        streams.submit(stream, call.name, spans.values())
        call.run_on_aicpu(blocks)
        _count_changed_memory_as_written()
    else:
        streams.submit(stream, call.name, call.run(blocks, list(spans.values())))


def _count_changed_memory_as_written() -> None:
    """An AICPU kernel's stores are not followed one by one."""
    for memory in device.allocated():
        if any((memory.bytes[first:end] != POISON).any() for first, end in memory.undefined_ranges(0, memory.size)):
            memory.mark(0, memory.size)


def _initialise(path: str | None) -> None:
    if _initialised:
        raise AclError(REPEAT_INITIALIZE, "aclInit was called before")
    _initialised.add(None)


def _set_device(number: int) -> None:
    if not 0 <= number < _DEVICES:
        raise AclError(INVALID_DEVICE, f"there is no device {number}")
    _current.device, _current.context = number, _current.context or Context()


def _create_context(number: int) -> Context:
    _set_device(number)
    _current.context = Context()
    return _current.context


def _malloc(size: int, *, pinned: bool = False) -> int:
    if size == 0:
        raise AclError(Status.INVALID_PARAM, "an allocation cannot be empty")
    address = device.malloc(size, pinned=pinned)
    _fence(address, 0 if pinned else size)
    return address


def _free(address: int, *, pinned: bool = False) -> None:
    if not address:
        raise AclError(Status.INVALID_PARAM, "the address to free is null")
    device.free(address, pinned=pinned)
    _fence(address, 0)


def _fence(address: int, size: int) -> None:
    bridge.runtime().toprope_fence(ctypes.c_size_t(address), ctypes.c_size_t(size))


def _check_room(count: int, room: int) -> None:
    if count > room:
        raise refusal(
            Status.INVALID_PARAM, f"{count:,} bytes do not fit a destination of {room:,}", kind="out-of-bounds"
        )


def _copy(dst: int, room: int, src: int, count: int, stream: Stream | None = None) -> None:
    _check_room(count, room)
    device.copy(dst, src, count, stream)
    source, target = device.memory_at(src), device.memory_at(dst)
    if source and (target is None or target.pinned):
        _warn_of_unwritten(source, src - source.address, count)


def _warn_of_unwritten(source: device.Memory, offset: int, count: int) -> None:
    """A direct launch does not say which arguments are outputs. What the host reads back is one."""
    if gaps := source.undefined_ranges(offset, count):
        total, (first, end) = sum(end - first for first, end in gaps), gaps[0]
        message = (
            f"{total:,} of the {count:,} bytes copied to the host hold no value, starting with {first:,} to {end - 1:,}"
        )
        sites = here()("copied here"), source.made("allocated here")
        fix = "make the kernel write them, clear them with aclrtMemset, or copy less"
        sessions.current.report([Finding("unwritten-output", "warning", message, sites, fix)])


def _copy_rows(
    dst: int, dst_pitch: int, src: int, src_pitch: int, width: int, height: int, stream: Stream | None = None
) -> None:
    for row in range(height):
        _copy(dst + row * dst_pitch, dst_pitch, src + row * src_pitch, width, stream)


def _fill(dst: int, room: int, value: int, count: int, stream: Stream | None = None) -> None:
    _check_room(count, room)
    device.fill(dst, value & 0xFF, count, stream)


def _on_stream(name: str, work: Callable[..., None]) -> Callable[..., None]:
    return lambda stream, **arguments: submit(stream, name, lambda running: work(stream=running, **arguments))


def _synchronize(stream: Stream | None) -> None:
    (stream or _default_stream).synchronize()


def _poll(work: Stream | Event, answer: int) -> int:
    """Work is over whenever the host asks, and the host then knows that it is."""
    work.synchronize()
    return answer


def _destroy_stream(stream: Stream | None) -> None:
    required(stream, "the stream", Status.INVALID_PARAM).synchronize()
    bridge.release(stream)


def _event(event: Event | None) -> Event:
    return required(event, "the event", Status.INVALID_PARAM)


def _record(event: Event | None, stream: Stream | None) -> None:
    if stream and stream in _captures:
        _captures[_event(event)] = _captures[stream]
    else:
        _event(event).record(stream or _default_stream)


def _wait(stream: Stream | None, event: Event | None) -> None:
    if stream and _event(event) in _captures:
        _captures[stream] = _captures[_event(event)]
    else:
        (stream or _default_stream).wait(_event(event))


def _end_capture(stream: Stream) -> Graph:
    graph = required(_captures.get(stream), "the capture of this stream", Status.INVALID_PARAM)
    for source in [source for source, other in _captures.items() if other is graph]:
        del _captures[source]
    return graph


def _execute(graph: Graph | None, stream: Stream | None) -> None:
    for name, work in required(graph, "the model", Status.INVALID_PARAM).tasks:
        submit(stream, name, work)


def _describe(graph: Graph, path: str) -> None:
    Path(path).write_text(json.dumps([{"name": name} for name, _ in graph.tasks], indent=2))


def _memory_info() -> tuple[int, int]:
    total = sessions.current.options.chip.hbm_bytes
    return total - sum(memory.size for memory in device.allocated() if not memory.pinned), total


def _device_info(attribute: int) -> int:
    chip = sessions.current.options.chip
    return chip.vector_cores if attribute == _ATTRIBUTES["VECTOR_CORE_NUM"] else chip.cube_cores


def _unmodelled_type(code: int) -> Any:
    raise UnsupportedError(f"aclDataType {code} is not modelled")


_ATTRIBUTES = {"AICORE_CORE_NUM": 101, "CUBE_CORE_NUM": 102, "VECTOR_CORE_NUM": 201}
_DTYPES = {dtype.code: dtype for dtype in DT_NAMES}

header.text("using aclError = int; using aclFloat16 = uint16_t; constexpr aclError ACL_SUCCESS = 0;")
header.text(f"constexpr aclError {', '.join(f'ACL_ERROR_{name} = {int(code)}' for name, code in _ERRORS.items())};")
header.text("constexpr uint32_t ACL_EVENT_SYNC = 1, ACL_EVENT_CAPTURE_STREAM_PROGRESS = 2, ACL_EVENT_TIME_LINE = 8;")
header.text("constexpr uint32_t ACL_STREAM_FAST_LAUNCH = 1, ACL_STREAM_FAST_SYNC = 2;")
header.enum(
    {name.removeprefix("DT_"): dtype.code for dtype, name in DT_NAMES.items()} | _UNMODELLED_TYPES,
    "aclDataType",
    prefix="ACL_",
)
CODECS["aclDataType"] = CODECS["int"].converting(
    lambda code: _DTYPES.get(code) or _unmodelled_type(code), lambda dtype: dtype.code
)
CODECS["aclError"] = CODECS["aclnnStatus"] = CODECS["int"]
header.enum({"DETERMINISTIC": _DETERMINISTIC, "ENABLE_DEBUG_KERNEL": 1}, "aclSysParamOpt", prefix="ACL_OPT_")
header.enum(Format, "aclFormat", prefix="ACL_FORMAT_")
header.enum(_ATTRIBUTES, "aclrtDevAttr", prefix="ACL_DEV_ATTR_")
for _name, _prefix, _members in (
    (
        "aclrtMemMallocPolicy",
        "ACL_MEM_MALLOC_",
        "HUGE_FIRST HUGE_ONLY NORMAL_ONLY HUGE_FIRST_P2P HUGE_ONLY_P2P NORMAL_ONLY_P2P",
    ),
    ("aclrtMemcpyKind", "ACL_MEMCPY_", "HOST_TO_HOST HOST_TO_DEVICE DEVICE_TO_HOST DEVICE_TO_DEVICE DEFAULT"),
    ("aclrtRunMode", "ACL_", "DEVICE HOST"),
    ("aclrtMemAttr", "ACL_", "DDR_MEM HBM_MEM DDR_MEM_HUGE DDR_MEM_NORMAL HBM_MEM_HUGE HBM_MEM_NORMAL"),
    ("aclrtEventRecordedStatus", "ACL_EVENT_RECORDED_STATUS_", "NOT_READY COMPLETE"),
    ("aclrtStreamStatus", "ACL_STREAM_STATUS_", "COMPLETE NOT_READY"),
    ("aclmdlRICaptureMode", "ACL_MODEL_RI_CAPTURE_MODE_", "GLOBAL THREAD_LOCAL RELAXED"),
):
    header.enum({member: number for number, member in enumerate(_members.split())}, _name, prefix=_prefix)
for _name, _kind in {"aclrtStream": Stream, "aclrtEvent": Event, "aclrtContext": Context, "aclmdlRI": Graph}.items():
    header.handle(_name, _kind, pointer=True)

_COPY = "void* dst, size_t room, const void* src, size_t count, aclrtMemcpyKind"
_ROWS = "void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width, size_t height, aclrtMemcpyKind"
_FILL = "void* dst, size_t room, int32_t value, size_t count"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "aclInit(const char* path)": _initialise,
    "aclFinalize()": _initialised.clear,
    "aclrtSetDevice(int32_t number)": _set_device,
    "aclrtResetDevice(int32_t)": streams.synchronize,
    "aclrtResetDeviceForce(int32_t)": streams.synchronize,
    "aclrtGetDevice(out int32_t* number)": lambda: _current.device,
    "aclrtSetSysParamOpt(aclSysParamOpt option, int64_t value)": _set_option,
    "aclrtCtxSetSysParamOpt(aclSysParamOpt option, int64_t value)": _set_option,
    "aclrtGetSysParamOpt(aclSysParamOpt option, out int64_t* value)": lambda option: _options.get(option, 0),
    "aclrtCtxGetSysParamOpt(aclSysParamOpt option, out int64_t* value)": lambda option: _options.get(option, 0),
    "aclrtGetDeviceCount(out uint32_t* count)": lambda: _DEVICES,
    "aclrtGetDeviceInfo(uint32_t, aclrtDevAttr attribute, out int64_t* value)": _device_info,
    "aclrtGetRunMode(out aclrtRunMode* mode)": lambda: 1,
    "aclrtGetMemInfo(aclrtMemAttr, out size_t* free, out size_t* total)": _memory_info,
    "aclrtSynchronizeDevice()": streams.synchronize,
    "aclrtSynchronizeDeviceWithTimeout(int32_t)": streams.synchronize,
    "aclrtCreateContext(out aclrtContext* context, int32_t number)": _create_context,
    "aclrtDestroyContext(aclrtContext)": streams.synchronize,
    "aclrtSetCurrentContext(aclrtContext context)": lambda context: setattr(_current, "context", context),
    "aclrtGetCurrentContext(out aclrtContext* context)": lambda: _current.context,
    "aclrtCreateStream(out aclrtStream* stream)": Stream,
    "aclrtCreateStreamWithConfig(out aclrtStream* stream, uint32_t, uint32_t)": Stream,
    "aclrtDestroyStream(aclrtStream stream)": _destroy_stream,
    "aclrtDestroyStreamForce(aclrtStream stream)": _destroy_stream,
    "aclrtSynchronizeStream(aclrtStream stream)": _synchronize,
    "aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t)": _synchronize,
    "aclrtStreamQuery(aclrtStream stream, out aclrtStreamStatus* status)": lambda stream: _poll(
        stream or _default_stream, 0
    ),
    "aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)": _wait,
    "aclrtCreateEvent(out aclrtEvent* event)": Event,
    "aclrtCreateEventWithFlag(out aclrtEvent* event, uint32_t)": Event,
    "aclrtCreateEventExWithFlag(out aclrtEvent* event, uint32_t)": Event,
    "aclrtDestroyEvent(aclrtEvent event)": lambda event: bridge.release(_event(event)),
    "aclrtRecordEvent(aclrtEvent event, aclrtStream stream)": _record,
    "aclrtResetEvent(aclrtEvent event, aclrtStream)": lambda event: _event(event).reset(),
    "aclrtSynchronizeEvent(aclrtEvent event)": lambda event: _event(event).synchronize(),
    "aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t)": lambda event: _event(event).synchronize(),
    "aclrtQueryEventStatus(aclrtEvent event, out aclrtEventRecordedStatus* status)": lambda event: _poll(
        _event(event), 1
    ),
    "aclrtEventElapsedTime(out float* milliseconds, aclrtEvent start, aclrtEvent end)": lambda start, end: _event(
        end
    ).milliseconds_since(_event(start)),
    "aclrtMalloc(out void** address, size_t size, aclrtMemMallocPolicy)": _malloc,
    "aclrtMallocAlign32(out void** address, size_t size, aclrtMemMallocPolicy)": lambda size: _malloc(
        size and size + -size % 32
    ),
    "aclrtMallocCached(out void** address, size_t size, aclrtMemMallocPolicy)": _malloc,
    "aclrtMallocHost(out void** address, size_t size)": partial(_malloc, pinned=True),
    "aclrtFree(void* address)": _free,
    "aclrtFreeHost(void* address)": partial(_free, pinned=True),
    f"aclrtMemcpy({_COPY})": _copy,
    f"aclrtMemcpyAsync({_COPY}, aclrtStream stream)": _on_stream("a copy", _copy),
    f"aclrtMemcpy2d({_ROWS})": _copy_rows,
    f"aclrtMemcpy2dAsync({_ROWS}, aclrtStream stream)": _on_stream("a copy", _copy_rows),
    f"aclrtMemset({_FILL})": _fill,
    f"aclrtMemsetAsync({_FILL}, aclrtStream stream)": _on_stream("a fill", _fill),
    "aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode)": lambda stream: _captures.update({stream: Graph()}),
    "aclmdlRICaptureEnd(aclrtStream stream, out aclmdlRI* graph)": _end_capture,
    "aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream)": _execute,
    "aclmdlRIDebugJsonPrint(aclmdlRI graph, const char* path, uint32_t)": _describe,
    "aclmdlRIDestroy(aclmdlRI graph)": lambda graph: bridge.release(graph),
}
for _declaration, _target in _FUNCTIONS.items():
    header.function(f"aclError {_declaration}", _target)
header.function("const char* aclrtGetSocName()", lambda: sessions.current.options.chip.name)
header.function("const char* aclGetRecentErrMsg()", lambda: latest_error.message)
header.function("size_t aclDataTypeSize(aclDataType dtype)", lambda dtype: dtype.size)
header.text("""inline float aclFloat16ToFloat(aclFloat16 bits) { return __builtin_bit_cast(toprope::Half, bits); }
inline aclFloat16 aclFloatToFloat16(float value) { return __builtin_bit_cast(aclFloat16, toprope::Half(value)); }""")
