"""The Cholesky factor of a regression on lags, for every station of a batch.

With the responses as the last columns, one factor holds every nested regression: the squares of a
response's row, from any column on, add up to its residual sum of squares on the columns before.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from airweft.kernels.device import Array, Device
from airweft.kernels.team import barrier, kernel, lane, lanes

ROWS_PER_PARAMETER = 3
# A column is collinear when the earlier ones explain all but this share of its sum of squares.
COLLINEAR = 1e-10
GROUP = 32


class Column(NamedTuple):
    """A series, or its `change`, `lag` steps back. Models with fewer lags than `order` lack it."""

    series: int
    lag: int
    order: int = 0
    change: bool = False


class Factor(NamedTuple):
    """`lower` (S, C, C) on the device, zero for absent columns; the others (S,) on the host."""

    lower: Array
    rows: np.ndarray
    singular: np.ndarray


@kernel(team=GROUP)
def _count_runs(task: int, present: Array, runs: Array, counts: Array) -> None:
    for station in range(task * GROUP + lane(), min((task + 1) * GROUP, len(runs)), lanes()):
        run = 0
        for time in range(runs.shape[1]):
            run = run + 1 if present[station, time] else 0
            runs[station, time] = run
            counts[station, min(run, counts.shape[1] - 1)] += 1


@kernel(team=128)
def _factorise(
    task: int,
    terms: Array,
    bank: Array,
    columns: Array,
    lags: Array,
    first_rows: Array,
    weights: Array,
    lower: Array,
    singular: Array,
) -> None:
    size, lag, first = len(columns), lags[task], first_rows[task]
    own, weight, matrix = bank[task], weights[task, first:], lower[task]
    for row in range(size):
        if columns[row, 2] <= lag:
            source, start = columns[row, 0], first - columns[row, 1]
            left = own[source, start:] if source >= 0 else terms[~source, start:]
            for column in range(lane(), row + 1, lanes()):
                if columns[column, 2] <= lag:
                    source, start = columns[column, 0], first - columns[column, 1]
                    right = own[source, start:] if source >= 0 else terms[~source, start:]
                    total = 0.0
                    for time in range(len(weight)):
                        total += weight[time] * left[time] * right[time]
                    matrix[row, column] = total
    barrier()
    for column in range(size):
        if columns[column, 2] <= lag:
            pivot = whole = matrix[column, column]
            for before in range(column):
                pivot -= matrix[column, before] * matrix[column, before]
            sound = pivot > COLLINEAR * whole
            root = math.sqrt(pivot) if sound else 1.0
            barrier()
            for row in range(column + lane(), size, lanes()):
                if columns[row, 2] <= lag:
                    total = matrix[row, column]
                    for before in range(column):
                        total -= matrix[row, before] * matrix[column, before]
                    matrix[row, column] = total / root if sound else 1.0 * (row == column)
            if not sound:
                singular[task] = 1
            barrier()


@kernel(team=GROUP)
def _substitute(task: int, lower: Array, solutions: Array) -> None:
    matrix, size = lower[task], solutions.shape[2]
    for response in range(lane(), solutions.shape[1], lanes()):
        solution = solutions[task, response]
        for column in range(size - 1, -1, -1):
            if matrix[column, column] != 0:
                total = matrix[size + response, column]
                for after in range(column + 1, size):
                    total -= matrix[after, column] * solution[after]
                solution[column] = total / matrix[column, column]


class Panel:
    """`series` (S, K, T) with NaN for missing, and deterministic `terms` (D, T), on a device.

    The first term is the constant. A row is usable if all K series are present at it and at
    every lag. Series are centred, which the constant absorbs, to keep the moments well scaled.
    """

    def __init__(self, device: Device, series: Array, terms: Array, most_lags: int) -> None:
        xp, series = device.xp, device.put(series, np.float64)
        self.device, self.terms = device, device.put(terms, np.float64)
        self.stations, self.width, length = series.shape
        present = xp.isfinite(series).all(axis=1)
        self._bank = bank = xp.zeros((self.stations, 2 * self.width, length))
        levels = bank[:, : self.width]
        xp.copyto(levels, series, where=present[:, None])
        self.means = levels.sum(axis=2) / xp.maximum(present.sum(axis=1), 1)[:, None]
        levels -= self.means[..., None]
        xp.subtract(levels[..., 1:], levels[..., :-1], out=bank[:, self.width :, 1:])
        self._runs = xp.empty(present.shape, np.int32)
        counts = xp.zeros((self.stations, most_lags + 3), np.int32)
        _count_runs(device, -(-self.stations // GROUP), present, self._runs, counts)
        # (S, most_lags + 2): the rows that are usable with 0, 1, … steps back.
        self.usable = device.get(counts)[:, :0:-1].cumsum(axis=1)[:, ::-1]

    def longest_lag(self, limit: np.ndarray, extra: int = 0) -> np.ndarray:
        """The most lags that each station can afford, up to `limit`; −1 if not even none.

        A model with p lags looks p + `extra` steps back. It needs three rows for each
        parameter, and gaps may cost it half of the rows that one step back leaves.
        """
        rows = self.usable[:, extra:]
        lags = np.arange(rows.shape[1])
        needed = ROWS_PER_PARAMETER * (len(self.terms) + extra + self.width * lags)
        enough = (rows >= needed) & (2 * rows >= self.usable[:, 1:2])
        return np.minimum(enough.sum(axis=1) - 1, limit)

    def factor(
        self,
        columns: Sequence[Column],
        lags: np.ndarray,
        extra: int = 0,
        weights: np.ndarray | None = None,
    ) -> Factor:
        """L with LL′ = Σₜ wₜ zₜzₜ′, for zₜ the terms and then the columns, over usable rows."""
        device, xp = self.device, self.device.xp
        table = [(~term, 0, 0) for term in range(len(self.terms))]  # negative marks a term
        table += [(c.series + self.width * c.change, c.lag, c.order) for c in columns]
        first_rows = device.put(lags + extra, np.int64)
        used = (self._runs > first_rows[:, None]).astype(np.float64)
        if weights is not None:
            used *= device.put(weights, np.float64)
        lower = xp.zeros((self.stations, len(table), len(table)))
        singular = xp.zeros(self.stations, np.int32)
        layout = (device.put(table, np.int64), device.put(lags, np.int64), first_rows)
        _factorise(device, self.stations, self.terms, self._bank, *layout, used, lower, singular)
        return Factor(lower, device.get(used.sum(axis=1)), device.get(singular) > 0)

    def solve(self, factor: Factor) -> np.ndarray:
        """(S, K, C − K): least squares of the last K columns on the others."""
        shape = (self.stations, self.width, factor.lower.shape[1] - self.width)
        solutions = self.device.xp.zeros(shape)
        _substitute(self.device, self.stations, factor.lower, solutions)
        return self.device.get(solutions)
