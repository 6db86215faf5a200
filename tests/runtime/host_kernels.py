"""Kernels that are NumPy functions, so that the framework can be tested apart from the machine."""

from functools import partial

import toprope
from toprope import Input, OpDef, Output, Tiling
from toprope.engine.memory import Role, Span, bytes_at
from toprope.runtime import device

FLOATS = ("float32", "float16")


class HostKernel:
    def __init__(self, function):
        self.function, self.prepares, self.launches = function, 0, 0

    def prepare(self, cores, *args):
        self.prepares += 1
        return Prepared(self, args)


class Prepared:
    def __init__(self, kernel, args):
        self.kernel, self.args = kernel, args

    def bind(self, addresses):
        return partial(self.launch, addresses)

    def launch(self, addresses):
        remaining = iter(addresses)

        def value(argument):
            if type(argument) is tuple:
                return [value(member) for member in argument]
            if not isinstance(argument, Span):
                return argument
            address = next(remaining)
            if argument.role != Role.INPUT:
                device.mark(address, argument.size)
            return bytes_at(address, argument.size).view(argument.dtype.numpy)

        self.kernel.launches += 1
        self.kernel.function(*map(value, self.args))


def define(function, inputs, outputs, attrs=(), workspace=None, **fields):
    """An unregistered operator whose kernel gets flat arrays, and then the attributes."""
    fields.setdefault("tiling", lambda context: Tiling(1, tuple(context.attrs.values()), workspace=workspace))
    fields.setdefault("kernel", HostKernel(function))
    return toprope.Operator(OpDef(fields.pop("name", "Demo"), inputs, outputs, attrs, **fields))


def adder(workspace=None, **options):
    def add(x, y, z, *_):
        z[:] = x + y

    inputs = [Input("x", FLOATS, **options), Input("y", FLOATS)]
    return define(add, inputs, [Output("z", follows="x")], workspace=workspace, name="Sum")
