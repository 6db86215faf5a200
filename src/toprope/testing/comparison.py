"""Compares an operator's outputs with a reference function's."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprope.dtypes import as_dtype
from toprope.engine.hostdata import array_of, is_torch
from toprope.errors import UsageError
from toprope.findings import Finding
from toprope.report.summary import counted

Array = NDArray[Any]

# Two to four units in the last place for the 16-bit types. For float32 it passes a polynomial approximation, and
# fails arithmetic that went through float16.
RTOL = {"float16": 4e-3, "bfloat16": 1.6e-2, "float32": 1e-4, "float64": 1e-9}
_SMALLEST_STEP = {"float16": 2.0**-24, "bfloat16": 2.0**-126, "float32": 2.0**-126, "float64": 2.0**-1022}
_ENOUGH_ELEMENTS, _SAMPLED_ELEMENTS = 32, 4096


@dataclass(frozen=True)
class Worst:
    """The element that uses the largest share of its tolerance."""

    share: float
    text: str


@dataclass(frozen=True)
class Comparison:
    """`arguments` are those of the reference by name, in order, and `outputs` are the operator's."""

    reference: Callable[..., Any]
    arguments: dict[str, Any]
    outputs: dict[str, Any]
    rtol: float | None
    atol: float | None

    def run(self) -> tuple[list[Finding], Worst | None]:
        """An element passes if it is near the reference's result in float64, or near its result in the given types."""
        findings, worst = [], []
        actual = dict(_flattened(self.outputs.items()))
        expected = self._expected(widened=True)
        native: dict[str, Array] | None = None
        for name, wanted in expected.items():
            got = actual[name]
            if np.squeeze(got).shape != np.squeeze(wanted).shape:
                message = f"{name} has shape {list(got.shape)}, but the reference gives {list(wanted.shape)}"
                findings.append(Finding("mismatch", "error", message))
                continue
            if not got.size:
                continue
            wanted = wanted.reshape(got.shape)
            rtol, atol = self._tolerances(got, wanted)
            shares = _shares(got, wanted, rtol, atol)
            if shares.max() > 1:
                native = self._in_given_types() if native is None else native
                if name in native and native[name].size == got.size:
                    shares = np.minimum(shares, _shares(got, native[name].reshape(got.shape), rtol, atol))
            index = np.unravel_index(shares.argmax(), got.shape)
            worst.append(Worst(float(shares.max()), self._element(name, index, got, wanted)))
            if failing := np.flatnonzero(shares > 1).tolist():
                where = f", from flat index {failing[0]:,} to {failing[-1]:,}" if len(failing) > 1 else ""
                message = (
                    f"{name} differs from the reference in {len(failing):,} of {got.size:,} elements{where} "
                    f"(rtol {rtol:.3g}, atol {atol:.3g})\n  worst: {worst[-1].text}"
                )
                findings.append(Finding("mismatch", "error", message))
        return findings, max(worst, key=lambda one: one.share, default=None)

    def _in_given_types(self) -> dict[str, Array]:
        with contextlib.suppress(Exception):  # many functions know no bfloat16
            return self._expected(widened=False)
        return {}

    def _expected(self, *, widened: bool) -> dict[str, Array]:
        takes_torch = str(getattr(self.reference, "__module__", "")).partition(".")[0] == "torch"

        def argument(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(argument, value))
            if not isinstance(value, np.ndarray):
                return value
            copy = value.astype(np.float64 if widened and as_dtype(value.dtype).is_float() else value.dtype)
            return sys.modules["torch"].from_numpy(copy) if takes_torch else copy

        with np.errstate(all="ignore"):
            results = self.reference(*map(argument, self.arguments.values()))
        names = list(self.outputs)
        is_list = len(names) == 1 and isinstance(self.outputs[names[0]], tuple)
        results = [results] if is_list or not isinstance(results, tuple | list) else results
        if len(results) != len(names) or all(one is None for one in results):
            given = counted(len(results), "value") if any(one is not None for one in results) else "nothing"
            raise UsageError(f"the reference must return {', '.join(names)}, but returned {given}")
        pairs = []
        for (name, output), result in zip(self.outputs.items(), results, strict=True):
            if isinstance(output, tuple) and result is not None and len(result) != len(output):
                raise UsageError(f"{name} is a list of {len(output)} tensors, but the reference gave {len(result)}")
            if output is not None:
                pairs.append((name, tuple(result) if isinstance(output, tuple) and result is not None else result))
        return dict(_flattened(pairs))

    def _tolerances(self, got: Array, wanted: Array) -> tuple[float, float]:
        """A sum near zero has the error of its terms, so the default `atol` follows the output's usual size."""
        rtol = self._usual_rtol(got) if self.rtol is None else self.rtol
        if self.atol is not None or got.dtype.name not in RTOL:
            return rtol, self.atol or 0.0
        sample = np.abs(wanted.ravel()[:: wanted.size // _SAMPLED_ELEMENTS | 1].astype(np.float64))
        sample = sample[np.isfinite(sample) & (sample > 0)]
        usual = float(np.quantile(sample, 0.75)) if sample.size else 1.0
        if sample.size < _ENOUGH_ELEMENTS:
            usual = max(usual, 1.0)
        return rtol, max(rtol * usual, _SMALLEST_STEP[got.dtype.name] if rtol else 0.0)

    def _usual_rtol(self, got: Array) -> float:
        """A float32 statistic of float16 data may have passed through float16."""
        first = next((value for value in self.arguments.values() if isinstance(value, np.ndarray)), got)
        return max(RTOL[got.dtype.name], RTOL.get(first.dtype.name, 0.0)) if got.dtype.name in RTOL else 0.0

    def _element(self, name: str, index: tuple[Any, ...], got: Array, wanted: Array) -> str:
        inputs = [
            f"{source} = {_number(value[index])}"
            for source, value in self.arguments.items()
            if isinstance(value, np.ndarray) and value.shape == got.shape
        ]
        place = f"{name}[{', '.join(map(str, index))}]" if index else name
        where = f", where {', '.join(inputs[:4])}{', ...' * (len(inputs) > 4)}" if inputs else ""
        return f"{place} is {_number(got[index])} and should be {_number(wanted[index])}{where}"


def _flattened(named: Any) -> Sequence[tuple[str, Array]]:
    arrays: list[tuple[str, Array]] = []
    for name, value in named:
        if isinstance(value, tuple):
            arrays += _flattened((f"{name}[{position}]", item) for position, item in enumerate(value))
        elif value is not None:
            arrays.append((name, array_of(value) if is_torch(value) else np.asarray(value)))
    return arrays


def _number(value: Any) -> str:
    return f"{float(value):.8g}" if "float" in value.dtype.name else str(value)


def _shares(got: Array, wanted: Array, rtol: float, atol: float) -> Array:
    """Each element's error as a share of its tolerance. NaN equals NaN, and overflow is what rounding would give."""
    got, wanted = np.atleast_1d(got, wanted)
    with np.errstate(all="ignore"):
        if got.dtype.name not in RTOL and "float" not in wanted.dtype.name:
            wanted = wanted.astype(got.dtype)  # integers wrap
            errors = np.maximum(np.abs(got.astype(np.float64) - wanted), got != wanted)
        else:
            wanted = wanted.astype(np.float64, copy=False)
            errors = np.abs(got.astype(np.float64) - wanted)
        shares: Array = errors / (atol + rtol * np.abs(wanted, dtype=np.float64))
        odd = ~(shares <= 1)
        if odd.any():
            rounded = wanted[odd].astype(got.dtype) if got.dtype.name in RTOL else wanted[odd]
            agree = (got[odd] == rounded) | ((got[odd] != got[odd]) & (rounded != rounded))
            shares[odd] = np.where(agree, 0.0, np.where(np.isnan(shares[odd]), np.inf, shares[odd]))
    return shares
