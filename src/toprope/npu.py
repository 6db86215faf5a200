"""PyTorch's `npu` device, on the CPU. Importing this imports PyTorch; `pyasc` does so only when the program has.

A tensor on the "device" is a CPU tensor whose storage is marked. Moving between the two copies, as it would on an NPU,
so a kernel that works in place leaves the host's original alone.
"""

import re
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch.overrides import TorchFunctionMode

from toprope.errors import UnmodelledName

_NPU = re.compile(r"npu(:\d+)?")
_MARK = "is_on_npu"


def _names_npu(device: object) -> bool:
    return isinstance(device, str | torch.device) and bool(_NPU.fullmatch(str(device)))


def _storage(tensor: Any) -> object:
    """None for a tensor that has none, such as a sparse one."""
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if torch._C._has_storage(tensor) else None


def _is_on_npu(tensor: Any) -> bool:
    return hasattr(_storage(tensor), _MARK)


def _tensors_in(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list) and value and isinstance(value[0], torch.Tensor | tuple | list):
        for item in value:
            yield from _tensors_in(item)


class _OnCpu(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if function is torch.device:
            return function(*args, **kwargs)
        if function is torch.Tensor.cpu:
            function, args = torch.Tensor.to, (args[0], "cpu")
        device = kwargs.get("device")
        if function is torch.Tensor.to and len(args) > 1 and isinstance(args[1], str | torch.device):
            device, args = args[1], (args[0], "cpu" if _names_npu(args[1]) else args[1], *args[2:])
        elif _names_npu(device):
            kwargs["device"] = "cpu"
        operands = list(_tensors_in(args))
        was_on_npu = any(map(_is_on_npu, operands))
        is_on_npu = was_on_npu if device is None else _names_npu(device)
        result = function(*args, **kwargs)
        if is_on_npu != was_on_npu and function in (torch.Tensor.to, torch.as_tensor, torch.asarray):
            result = result.clone()
        if is_on_npu:
            given = list(map(_storage, operands))
            for storage in map(_storage, _tensors_in(result)):
                if storage is not None and storage not in given:  # `host.copy_(device)` stays on the host
                    setattr(storage, _MARK, True)
        return result


def _module(name: str, **members: object) -> ModuleType:
    def refuse(member: str) -> NoReturn:
        raise UnmodelledName(f"{name}.{member} is not modelled", name=member)

    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __getattr__=refuse, __spec__=ModuleSpec(name, None))
    return module


def install() -> None:
    """The mapping holds in the calling thread."""
    torch.utils.rename_privateuse1_backend("npu")  # so that torch.device("npu") parses
    torch.npu = _module(
        "torch.npu",
        is_available=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        manual_seed=lambda seed: None,  # torch.manual_seed calls these three
        manual_seed_all=lambda seed: None,
        _is_in_bad_fork=lambda: False,
        **dict.fromkeys(["set_device", "synchronize", "current_stream", "empty_cache"], lambda device=None: None),
    )
    _module("torch_npu", npu=torch.npu)
    torch.Tensor.npu = lambda tensor, device=None, non_blocking=False: tensor.to("npu")
    torch.Tensor.is_npu = property(_is_on_npu)
    _OnCpu().__enter__()
