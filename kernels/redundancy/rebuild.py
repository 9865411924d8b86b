"""Rebuilding a monitor's days by ridge regression on the anomalies of its donors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from airweft.kernels.device import Array, Device
from airweft.kernels.team import kernel, lane, lanes

# A donor's penalty is RIDGE × (1 − r²), so that a near twin is hardly shrunk.
RIDGE, LEAST_RIDGE = 0.5, 1e-3
TEAM = 32
_CPU_TARGETS, _CPU_TILE = 8, 256


class Regressions(NamedTuple):
    """For each of n targets with M donors, on the device. A donor of −1 is an empty place."""

    donors: Array  # (n, M)
    inverse: Array  # (n, M, M), of the donors' penalised moments
    slopes: Array  # (n, M)
    error: Array  # (n,), the share of the target's sum of squares that is left


def most_alike(device: Device, anomalies: Array, count: int) -> np.ndarray:
    """(n, count): the other rows of `anomalies` (n, T) by falling cosine, −1 past the last.

    Works tile by tile, so that no n × n matrix exists. Missing values are zeros.
    """
    xp, anomalies, size = device.xp, device.put(anomalies), len(anomalies)
    norms = xp.sqrt(xp.einsum("nt,nt->n", anomalies, anomalies))
    weights, taken = -1 / xp.maximum(norms, 1e-150), min(count, size - 1)
    barred = xp.where(norms == 0, np.inf, 0.0)
    tile = device.tile_rows(4 * size) if device.is_gpu else _CPU_TILE

    def search(start: int) -> np.ndarray:
        unlike = anomalies[start : start + tile] @ anomalies.T
        unlike *= weights
        own = xp.arange(len(unlike))
        unlike += barred
        unlike[own, start + own] = np.inf
        best = xp.sort(xp.argpartition(unlike, taken, axis=1)[:, :taken], axis=1)
        best = xp.take_along_axis(best, xp.argsort(xp.take_along_axis(unlike, best, 1), 1), 1)
        return device.get(xp.where(xp.take_along_axis(unlike, best, 1) < np.inf, best, -1))

    found = np.concatenate(device.map(search, range(0, size, tile)))
    return np.pad(found, [(0, 0), (0, count - taken)], constant_values=-1)


def regress(
    device: Device, anomalies: Array, targets: np.ndarray, donors: np.ndarray
) -> Regressions:
    """Fit each target on its donors, over the columns of `anomalies` (N, T) where it is not zero.

    β = (X′X/y′y + Λ)⁻¹X′y/y′y, where Λ is diagonal and r is a donor's cosine with the target.
    """
    xp, anomalies = device.xp, device.put(anomalies)
    count, width = donors.shape
    members = device.put(np.column_stack([donors, targets]), np.int64)
    fit = Regressions(
        device.put(donors, np.int64),
        xp.empty((count, width, width)),
        xp.empty((count, width)),
        xp.empty(count),
    )
    diagonal = xp.arange(width)

    def solve(part: slice) -> None:
        rows = anomalies[xp.maximum(members[part], 0)]
        rows *= (rows[:, -1:] != 0).astype(np.float64)
        moments = rows @ rows.transpose(0, 2, 1)
        real = members[part] >= 0
        moments *= (real[:, None] & real[:, :, None]) / xp.maximum(moments[:, -1:, -1:], 1e-150)
        gram, cross = moments[:, :-1, :-1].copy(), moments[:, -1, :-1]
        shared = cross**2 / xp.maximum(gram[:, diagonal, diagonal], 1e-150)
        gram[:, diagonal, diagonal] += RIDGE * (1 - shared) + LEAST_RIDGE
        fit.inverse[part] = xp.linalg.inv(gram)
        fit.slopes[part] = (fit.inverse[part] * cross[:, None]).sum(axis=2)
        fit.error[part] = 1 - (fit.slopes[part] * cross).sum(axis=1)

    _in_parts(device, solve, count, 8 * (width + 1) * (anomalies.shape[1] + 4 * width))
    return fit


@kernel(team=TEAM)
def _predict(
    task: int,
    anomalies: Array,
    donors: Array,
    inverses: Array,
    all_slopes: Array,
    scratch: Array,
    places: Array,
    rebuilt: Array,
) -> None:
    # With the absent donors m at zero, dropping them takes βₘ′Pₘₘ⁻¹(Px)ₘ from β′x.
    inverse, slopes, width = inverses[task], all_slopes[task], donors.shape[1]
    work, absent = scratch[task, lane()], places[task, lane()]
    values, left, right = work[width], work[width + 1], work[width + 2]
    for time in range(lane(), anomalies.shape[1], lanes()):
        count, total = 0, 0.0
        for slot in range(width):
            value = anomalies[donors[task, slot], time] if donors[task, slot] >= 0 else 0.0
            if math.isnan(value):
                absent[count], value = slot, 0.0
                count += 1
            values[slot] = value
            total += slopes[slot] * value
        for row in range(count):
            slot = absent[row]
            slope, product = slopes[slot], 0.0
            for other in range(width):
                product += inverse[slot, other] * values[other]
            pivot = inverse[slot, slot]
            for column in range(row):  # the next row of the Cholesky factor of Pₘₘ
                entry = inverse[slot, absent[column]]
                for before in range(column):
                    entry -= work[row, before] * work[column, before]
                entry *= work[column, column]
                work[row, column] = entry
                pivot -= entry * entry
                slope -= entry * left[column]
                product -= entry * right[column]
            scale = 1 / math.sqrt(pivot)
            work[row, row], left[row], right[row] = scale, slope * scale, product * scale
            total -= left[row] * right[row]
        rebuilt[task, time] = total


def predict(device: Device, fit: Regressions, anomalies: Array) -> Array:
    """(n, T) from `anomalies` (N, T). Each day is refitted, exactly, without its NaN donors."""
    xp, anomalies = device.xp, device.put(anomalies)
    count, width = fit.donors.shape
    rebuilt, team = xp.empty((count, anomalies.shape[1])), TEAM if device.is_gpu else 1
    serial = device.serial()

    def fill(part: slice) -> None:
        size = len(rebuilt[part])
        scratch = xp.empty((size, team, width + 3, width))
        places = xp.empty((size, team, width), np.int64)
        own = (fit.donors[part], fit.inverse[part], fit.slopes[part])
        _predict(serial, size, anomalies, *own, scratch, places, rebuilt[part])

    _in_parts(device, fill, count, 8 * team * (width + 4) * width)
    return rebuilt


def _in_parts(device: Device, work: Callable[[slice], Any], count: int, each: int) -> None:
    size = max(1, min(device.memory // 4, 2**31) // each) if device.is_gpu else _CPU_TARGETS
    device.map(work, (slice(start, start + size) for start in range(0, count, size)))
