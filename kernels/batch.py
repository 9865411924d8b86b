"""A batch of problems over one table: standardised rows, and what their models share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from airweft.kernels.device import Array, Device
from airweft.kernels.scalar import ZERO
from airweft.kernels.team import kernel, lane, lanes

# A fitted model: plain arrays, each with a leading axis of problems.
State: TypeAlias = dict[str, Array]
T = TypeVar("T")
SLAB = 512


def stack_ragged(parts: Sequence[np.ndarray], fill: float, dtype: Any) -> np.ndarray:
    """Arrays of unequal length as the rows of one, padded with `fill`."""
    stacked = np.full((len(parts), max(1, *map(len, parts))), fill, dtype)
    for row, part in zip(stacked, parts, strict=True):
        row[: len(part)] = part
    return stacked


@dataclass(frozen=True)
class Rows:
    """Standardised rows `x` (B, N, P), of which the first `sizes[b]` are real and the rest zero."""

    device: Device
    x: Array
    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.sizes)

    def of(self, problem: int) -> Array:
        return self.x[problem, : self.sizes[problem]]


@dataclass(frozen=True)
class Batch(Rows):
    """Training rows, sorted by class.

    `y` (B, N) holds their classes and -1 for padding; `counts` (B, K) the rows in each class;
    `widths` (B,) the columns that are not padding. `valid` and `valid_y` serve early stopping.
    """

    y: Array
    counts: np.ndarray
    widths: np.ndarray
    seeds: np.ndarray
    valid: Rows
    valid_y: Array
    _shared: dict[Any, Any] = field(default_factory=dict)

    @property
    def classes(self) -> int:
        return int(self.counts.shape[1])

    @cached_property
    def bounds(self) -> np.ndarray:
        """(B, K + 1): class k holds rows bounds[k] to bounds[k + 1]."""
        return np.pad(self.counts.cumsum(axis=1), ((0, 0), (1, 0)))

    @cached_property
    def members(self) -> Array:
        """(B, K, N) booleans: whether each row is of each class."""
        return self.y[:, None, :] == self.device.xp.arange(self.classes)[:, None]

    def of_class(self, problem: int, label: int) -> Array:
        return self.x[problem, self.bounds[problem, label] : self.bounds[problem, label + 1]]

    def shared(self, compute: Callable[[Batch], T]) -> T:
        """`compute(self)`, computed once for all the models that ask."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return self._shared[compute]

    def generators(self, purpose: str) -> list[np.random.Generator]:
        """One generator a problem, which depends on its seed and the purpose alone."""
        return [np.random.default_rng([seed, *purpose.encode()]) for seed in self.seeds]


@kernel(team=256)
def _column_moments(task: int, table: Array, rows: Array, origin: Array, moments: Array) -> None:
    problem, slab = task // moments.shape[1], task % moments.shape[1]
    shift, own = origin[problem], moments[problem, slab]
    count, total, squares = own[0], own[1], own[2]
    for row in rows[problem, slab * SLAB : (slab + 1) * SLAB]:
        if row >= 0:
            values = table[row]
            for column in range(lane(), len(values), lanes()):
                seen = abs(values[column]) < math.inf
                gap = np.float64(values[column]) - shift[column] if seen else 0.0
                count[column] += 1.0 if seen else 0.0
                total[column] += gap
                squares[column] += gap * gap


def fit_scaler(device: Device, table: Array, rows: Array, columns: Array) -> State:
    """Mean and 1/σ (B, P) of the values observed in `rows` (B, N), for `columns` (B, P).

    Both are padded with -1. A column that is constant, empty or padding gets 1/σ = 0.
    """
    xp = device.xp
    mean = xp.zeros((len(rows), table.shape[1]))
    for _ in range(2):  # the second pass is centred, so that the variance loses no digits
        parts = xp.zeros((len(rows), -(-rows.shape[1] // SLAB), 3, table.shape[1]))
        _column_moments(device, len(rows) * parts.shape[1], table, rows, mean, parts)
        moments = parts.sum(axis=1)
        count = xp.maximum(moments[:, 0], 1)
        mean, variance = mean + moments[:, 1] / count, moments[:, 2] / count
    varies = variance > (1e-10 * mean) ** 2
    inverse = varies / xp.sqrt(xp.where(varies, variance, 1))
    chosen = (xp.arange(len(rows))[:, None], xp.maximum(columns, 0))
    return {
        "columns": columns,
        "mean": device.put(mean[chosen]),
        "inverse_scale": device.put(inverse[chosen] * (columns >= 0)),
    }


@kernel(team=128)
def _standardise(
    task: int, table: Array, rows: Array, columns: Array, mean: Array, inverse: Array, out: Array
) -> None:
    problem, place = task // rows.shape[1], task % rows.shape[1]
    row = rows[problem, place]
    values, result = table[max(row, 0)], out[problem, place]
    chosen, centre, factor = columns[problem], mean[problem], inverse[problem]
    for column in range(lane(), len(result), lanes()):
        value = values[max(chosen[column], 0)]
        scaled = np.float32((value - centre[column]) * factor[column])
        result[column] = scaled if row >= 0 and abs(value) < math.inf else ZERO


def standardise(device: Device, table: Array, rows: Sequence[np.ndarray], scaler: State) -> Rows:
    """z = (x − mean)/σ for each problem's rows; a missing value becomes the mean."""
    index = device.put(stack_ragged(rows, -1, np.int32))
    x = device.xp.empty((*index.shape, scaler["columns"].shape[1]), np.float32)
    parts = (scaler[name] for name in ("columns", "mean", "inverse_scale"))
    _standardise(device, index.size, table, index, *parts, x)
    return Rows(device, x, np.array([len(part) for part in rows]))
