"""Phase one: collects the launches of an operator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toprope.dtypes import DType, uint8, uint64
from toprope.engine.memory import Role, Span
from toprope.runtime import aicpu, strided
from toprope.runtime.arguments import Signature
from toprope.runtime.definitions import Argument, Context, OpDef, Output, Tiling, each, members
from toprope.runtime.inference import Constant, blank, check_call, check_output, constant, infer_outputs, tile
from toprope.runtime.placement import Chain, Link, Use, make_plan
from toprope.runtime.plans import Plan, Report, Slot
from toprope.runtime.status import Status, invalid, refusal
from toprope.runtime.tensors import Format, ShapeLike, Tensor

SHAPE_REPORT_WORDS = 9  # a rank and up to eight lengths
_INLINE_HOST_BYTES = 1024  # more host data than this goes to an AICPU kernel through the workspace


class Builder:
    """Chains operators. Nothing runs here, and its tensors have no contents."""

    def __init__(self, name: str = "the executor") -> None:
        self.name = name
        self.outputs: tuple[Argument, ...] = ()  # those that the caller of the composite gave, or None
        self.unrepeatable = ""
        self._chain = Chain(name)

    def empty(self, shape: ShapeLike, dtype: Any, format: Format = Format.ND, name: str = "") -> Tensor:
        """A tensor in the workspace. Its size and lifetime follow from the launches that use it."""
        tensor = blank(shape, dtype, format)
        self._chain.intermediates[tensor.storage] = name
        return tensor

    def is_intermediate(self, tensor: Tensor) -> bool:
        return tensor.storage in self._chain.intermediates

    def constant(self, values: Any, dtype: DType | None = None) -> Tensor:
        """A tensor of values that are known now. It takes no workspace."""
        return constant(values, dtype)

    def to_device(self, tensor: Tensor) -> Tensor:
        """A copy of a constant in the workspace. As in CANN, the executor cannot then be repeatable."""
        self.unrepeatable = "it copies host data to the device"
        return self.copy(tensor, self.empty(tensor.shape, tensor.dtype))

    def contiguous(self, tensor: Tensor) -> Tensor:
        return (
            tensor if tensor.is_contiguous else self.copy(tensor, self.empty(tensor.shape, tensor.dtype, tensor.format))
        )

    def copy(self, source: Tensor, destination: Tensor) -> Tensor:
        """Copy between views of one shape and dtype."""
        if (source.shape, source.dtype) != (destination.shape, destination.dtype):
            raise invalid(f"{self.name}: cannot copy {source} into {destination}")
        self._check_writable(destination, "the destination of a copy")
        if source.storage is destination.storage:
            if (source.strides, source.offset) == (destination.strides, destination.offset):
                return destination
            source = self.copy(source, self.empty(source.shape, source.dtype))
        if source.size:
            self._chain.reports = [
                one._replace(output=destination) if one.output is source else one for one in self._chain.reports
            ]
            dense = destination.is_contiguous
            uses = [
                Use.of(source, Role.INPUT, "source"),
                Use.of(destination, Role.OUTPUT if dense else Role.PARTIAL_OUTPUT, "destination"),
            ]
            prepared = strided.prepare_copy(source, destination, uses[0].span, uses[1].span)
            self._chain.links.append(Link("ViewCopy", prepared, uses, dense and source.is_contiguous))
        return destination

    def call(self, operator: Any, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """Add an operator, or a bare definition, and return its outputs. Arguments are as for calling it directly."""
        if isinstance(operator, OpDef):
            signature, tuning = Signature(operator), {}
        else:
            signature, tuning = operator.signature, operator.tuning
        inputs, attrs, outputs = signature.tensors(*signature.bind(args, kwargs, out))
        results = self.launch(signature.definition, inputs, outputs, attrs, tuning, absent=out is not None)
        return results[0] if len(results) == 1 else results

    def launch(
        self,
        definition: OpDef,
        inputs: Sequence[Any],
        outputs: Sequence[Argument],
        attrs: Mapping[str, Any],
        tuning: Mapping[str, Any] | None = None,
        *,
        absent: bool = False,
    ) -> tuple[Argument, ...]:
        """Add a definition, given one entry for each declared parameter.

        An output of None is made in the workspace, unless it is optional and `absent` is set.
        """
        context, matcher = check_call(definition, inputs, outputs, attrs, tuning or {})
        for output, argument in zip(definition.outputs, outputs, strict=True):
            for tensor in members(argument):
                self._check_writable(tensor, output.name)
        if definition.compose:
            return self._compose(context)
        context.outputs = results = infer_outputs(context, matcher, absent)
        for output, given, result in zip(definition.outputs, outputs, results, strict=True):
            if given is None:
                self._chain.intermediates |= {
                    tensor.storage: f"{definition.name}.{output.name}" for tensor in members(result)
                }
        written = [tensor for result in results for tensor in members(result)]
        if definition.launches_empty or not written or any(tensor.size for tensor in written):
            self._launch_dense(context)
        return results

    def _check_writable(self, tensor: Tensor, name: str) -> None:
        if not tensor.writable:
            raise invalid(f"{self.name}: {name} is read-only")
        if not tensor.is_contiguous and strided.repeats_elements(tensor):
            raise invalid(f"{self.name}: {name} has strides {tensor.strides}, so its elements overlap")

    def _compose(self, context: Context) -> tuple[Argument, ...]:
        definition, outer = context.definition, self.outputs
        assert definition.compose
        self.outputs = context.outputs
        returned = definition.compose(self, *context.inputs, *context.attrs.values())
        self.outputs = outer
        results = [returned] if len(definition.outputs) == 1 else list(returned or ())
        if len(results) != len(definition.outputs):
            raise refusal(
                Status.INNER, f"{definition.name} must return {len(definition.outputs)} outputs, not {len(results)}"
            )
        copies: list[tuple[Tensor, Tensor]] = []
        for index, (output, given) in enumerate(zip(definition.outputs, context.outputs, strict=True)):
            made = members(tuple(results[index]) if isinstance(results[index], list) else results[index])
            if not (made or output.optional or output.is_list):
                raise refusal(
                    Status.INNER, f"{definition.name} returned {results[index]!r} for {output.name}, not a tensor"
                )
            if made and given is not None:
                check_output(definition, output, members(given), [tensor.shape for tensor in made], made[0].dtype)
                copies += zip(made, members(given), strict=True)
            results[index] = given if given is not None else made if output.is_list else results[index]
        # An output may share memory with a caller's tensor that is returned as it is, so read all of those first.
        for source, destination in [
            (self._detached(source, destination), destination) for source, destination in copies
        ]:
            self.copy(source, destination)
        return tuple(results)

    def _detached(self, source: Tensor, destination: Tensor) -> Tensor:
        if source.storage in self._chain.intermediates or source.storage is destination.storage:
            return source
        return self.copy(source, self.empty(source.shape, source.dtype))

    def _launch_dense(self, context: Context) -> None:
        """Launch one kernel, with dense copies of strided tensors before and after it."""
        definition = context.definition
        copies_inputs = any(one.auto_contiguous for one in definition.inputs)
        stand_ins: dict[Tensor, Tensor] = {}
        for parameter, argument in zip(definition.inputs, context.inputs, strict=True):
            for tensor in members(argument):
                if not (tensor.is_contiguous or parameter.ignore_contiguous):
                    if not copies_inputs:
                        message = f"{parameter.name} is not contiguous, and no input has auto_contiguous"
                        raise refusal(Status.INNER, f"{definition.name}: {message}")
                    stand_ins[tensor] = self.contiguous(tensor)
        copies_back = []
        for output, argument in zip(definition.outputs, context.outputs, strict=True):
            twin = definition.in_place(output)
            for position, tensor in enumerate(members(argument)):
                if not (tensor.is_contiguous or (twin is not None and definition.inputs[twin].ignore_contiguous)):
                    if twin is not None:
                        stand_ins[tensor] = stand_ins[members(context.inputs[twin])[position]]
                    else:
                        stand_ins[tensor] = (
                            self.contiguous(tensor) if output.partial else self.empty(tensor.shape, tensor.dtype)
                        )
                    copies_back.append(tensor)
                if output.initial is not None:
                    self.copy(
                        constant(output.initial, tensor.dtype).expand(tensor.shape), stand_ins.get(tensor, tensor)
                    )
        if stand_ins:
            inputs, outputs = (
                tuple(each(one, lambda old: stand_ins.get(old, old)) for one in group)
                for group in (context.inputs, context.outputs)
            )
            context = replace(context, inputs=inputs, outputs=outputs)
        self._launch_kernel(context)
        for tensor in copies_back:
            self.copy(stand_ins[tensor], tensor)

    def _launch_kernel(self, context: Context) -> None:
        definition, uses, tensors = context.definition, list[Use](), list[Tensor]()

        def span(tensor: Tensor, role: Role, name: str) -> Span:
            uses.append(Use.of(tensor, role, name))
            tensors.append(tensor)
            return uses[-1].span

        def spans(argument: Argument, role: Role, name: str) -> Span | tuple[Span, ...] | None:
            if isinstance(argument, tuple):
                return tuple(span(tensor, role, f"{name}[{index}]") for index, tensor in enumerate(argument))
            return None if argument is None else span(argument, role, name)

        changed = {output.name for output in definition.outputs}
        roles = [Role.PARTIAL_OUTPUT if one.name in changed else Role.INPUT for one in definition.inputs]
        roles += [_role(definition, output) for output in definition.outputs]
        parameters = zip(definition.parameters, context.inputs + context.outputs, roles, strict=True)
        arguments: list[Any] = [spans(argument, role, parameter.name) for parameter, argument, role in parameters]
        pairs = zip(definition.outputs, context.outputs, strict=True)
        if reported := [tensor for output, result in pairs if output.data_dependent for tensor in members(result)]:
            report = constant(np.zeros((len(reported), SHAPE_REPORT_WORDS)), uint64)
            arguments.append(span(report, Role.PARTIAL_OUTPUT, "shapes"))
            self._chain.reports += [Report(tensor, tensor.size, report[index]) for index, tensor in enumerate(reported)]
        if definition.kernel:
            tiling = tile(context)
            if tiling.workspace is not None:
                scratch = self.empty(tiling.workspace, uint8, name=f"{definition.name}.workspace")
                arguments.append(span(scratch, Role.WORKSPACE, "workspace"))
            data = tiling.data if type(tiling.data) is tuple else (tiling.data,)
            prepared = _select_kernel(context, tiling).prepare(tiling.cores, *arguments, *data)
            if reported:
                self.unrepeatable = f"the output shape of {definition.name} depends on data"
        else:
            prepared = aicpu.prepare(context, tensors, [use.span for use in uses])
            host_bytes = sum(use.span.size for use in uses if isinstance(use.storage, Constant))
            self._chain.aicpu_bytes = max(self._chain.aicpu_bytes, host_bytes if host_bytes > _INLINE_HOST_BYTES else 0)
        self._chain.links.append(Link(definition.name, prepared, uses))

    def finish(self, slots: Sequence[Slot] = (), strategy: str = "best", *, composite: bool = True) -> Plan:
        """Place the intermediates. Other tensors that no slot holds are read from their descriptors at launch."""
        return make_plan(
            self._chain, slots, strategy, composite=composite, unrepeatable=self.unrepeatable if composite else ""
        )


def _role(definition: OpDef, output: Output) -> Role:
    whole = definition.in_place(output) is None and output.initial is None
    return Role.OUTPUT if whole and not (output.partial or output.data_dependent) else Role.PARTIAL_OUTPUT


def _select_kernel(context: Context, tiling: Tiling) -> Any:
    kernel = context.definition.kernel
    if not isinstance(kernel, Mapping):
        return kernel if hasattr(kernel, "prepare") else kernel(context, tiling)
    if tiling.key not in kernel:
        message = f"{context.definition.name} has no kernel for tiling key {tiling.key}; it has {list(kernel)}"
        raise refusal(Status.FIND_KERNEL_ERROR, message, kind="tiling-mismatch")
    return kernel[tiling.key]
