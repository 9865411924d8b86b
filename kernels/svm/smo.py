"""Sequential minimal optimisation of the general SVM dual, one team a problem.

    maximise tᵀβ − ½βᵀKβ   subject to   Σβ = 0

The variables are two runs of rows, the first with 0 ≤ β ≤ C and the second with −C ≤ β ≤ 0.
For a classifier the runs are two classes and t = ±1. For ε-regression both runs are all the
rows and t = y ∓ ε. Pairs are chosen by second-order gain (Fan, Chen and Lin, 2005).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from airweft.kernels.device import Array, Device
from airweft.kernels.scalar import INFINITY, TWO, ZERO, pack, packed_index, packed_value
from airweft.kernels.svm.functions import kernel_sums, kernel_value
from airweft.kernels.team import barrier, kernel, lane, lanes, portable, team_max

TOLERANCE = 1e-3
LEAST_CURVATURE = np.float32(1e-6)
# Real problems take about one step a variable; this many means that one is not converging.
STEPS_PER_VARIABLE = 1000
# A dual's fields: its matrix of dot products, its two runs of rows there, and its kernel.
MATRIX, FIRST_START, FIRST_SIZE, SECOND_START, SECOND_SIZE, DEGREE = range(6)
# The solver's rows of work: β, the gradient t − Kβ, K's diagonal and its row for variable i.
BETA, GRADIENT, DIAGONAL, ROW = range(4)


@portable
def run_of(dual: Array, side: int, cost: Any) -> tuple[Any, Any, Any, Any, Any]:
    """A run's first row, first variable, length, and lower and upper bound."""
    if side == 0:
        return dual[FIRST_START], np.int64(0), dual[FIRST_SIZE], ZERO, cost
    return dual[SECOND_START], dual[FIRST_SIZE], dual[SECOND_SIZE], -cost, ZERO


@portable
def descend(
    dual: Array, gain: Any, cost: Any, dots: Array, norms: Array, work: Array, row: Any, step: Any
) -> Any:
    """Move the gradient by a step on the pair (i, `row`); returns the next i, packed."""
    key, degree, norm = pack(-INFINITY, 0), dual[DEGREE], norms[row]
    for side in range(2):
        start, offset, size, _, high = run_of(dual, side, cost)
        own_dots, own_norms = dots[row, start:], norms[start:]
        beta, gradient, last = work[BETA, offset:], work[GRADIENT, offset:], work[ROW, offset:]
        for at in range(lane(), size, lanes()):
            value = kernel_value(degree, gain, own_dots[at], norm, own_norms[at])
            slope = gradient[at] - step * (last[at] - value)
            gradient[at] = slope
            key = max(key, pack(slope if beta[at] < high else -INFINITY, offset + at))
    return team_max(key)


@portable
def partner(
    dual: Array, gain: Any, cost: Any, dots: Array, norms: Array, work: Array, row: Any,
    top: Any, tolerance: Any,
) -> Any:  # fmt: skip
    """The j that gains most with i, (gᵢ − gⱼ)²/(Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ), packed with that gain."""
    key, degree, norm = pack(ZERO, 0), dual[DEGREE], norms[row]
    own = kernel_value(degree, gain, norm, norm, norm)
    for side in range(2):
        start, offset, size, low, _ = run_of(dual, side, cost)
        own_dots, own_norms, last = dots[row, start:], norms[start:], work[ROW, offset:]
        beta, gradient = work[BETA, offset:], work[GRADIENT, offset:]
        diagonal = work[DIAGONAL, offset:]
        for at in range(lane(), size, lanes()):
            value = kernel_value(degree, gain, own_dots[at], norm, own_norms[at])
            rise = top - gradient[at]
            merit = rise * rise / max(own + diagonal[at] - TWO * value, LEAST_CURVATURE)
            useful = (beta[at] > low) & (rise > tolerance)
            last[at] = value
            key = max(key, pack(merit if useful else ZERO, offset + at))
    return team_max(key)


@kernel(team=1024)
def _solve(
    task: int,
    all_dots: Array,
    all_norms: Array,
    duals: Array,
    gains: Array,
    cost: Any,
    tolerance: Any,
    all_work: Array,
    solved: Array,
) -> None:
    dual, gain, work = duals[task], gains[task], all_work[task]
    dots, norms = all_dots[dual[MATRIX]], all_norms[dual[MATRIX]]
    for side in range(2):
        start, offset, size, _, _ = run_of(dual, side, cost)
        for at in range(lane(), size, lanes()):
            norm = norms[start + at]
            work[DIAGONAL, offset + at] = kernel_value(dual[DEGREE], gain, norm, norm, norm)
    row_j, step = dual[FIRST_START], ZERO
    for _ in range(STEPS_PER_VARIABLE * (dual[FIRST_SIZE] + dual[SECOND_SIZE])):
        key = descend(dual, gain, cost, dots, norms, work, row_j, step)
        i, top = packed_index(key), packed_value(key)
        start, offset, _, _, high = run_of(dual, int(i >= dual[FIRST_SIZE]), cost)
        key = partner(dual, gain, cost, dots, norms, work, start + i - offset, top, tolerance)
        if not packed_value(key) > 0:
            solved[task] = True
            return
        j = packed_index(key)
        start, offset, _, low, _ = run_of(dual, int(j >= dual[FIRST_SIZE]), cost)
        row_j, beta_i, beta_j = start + j - offset, work[BETA, i], work[BETA, j]
        step = min(packed_value(key) / (top - work[GRADIENT, j]), high - beta_i, beta_j - low)
        barrier()
        if lane() == 0:
            work[BETA, i] = high if step == high - beta_i else beta_i + step
            work[BETA, j] = low if step == beta_j - low else beta_j - step
        barrier()


def dot_products(device: Device, x: Array, out: Array) -> None:
    """out[:n, :n] = x·xᵀ. The CPU computes half, in tiles that it mirrors while they are cached."""
    size = len(x)
    if device.is_gpu:
        padded = device.xp.zeros((len(out), x.shape[1]), np.float32)
        padded[:size] = x
        device.xp.matmul(padded, padded.T, out=out)
        return
    spans = [slice(start, min(start + 400, size)) for start in range(0, size, 400)]

    def fill_band(band: int) -> None:
        for across in spans[: band + 1]:
            tile = x[spans[band]] @ x[across].T
            out[spans[band], across], out[across, spans[band]] = tile, tile.T

    device.map(fill_band, range(len(spans)))


def solve(
    device: Device,
    tables: list[Array],
    duals: np.ndarray,
    gains: np.ndarray,
    beta: Array,
    gradient: Array,
    cost: float,
    tolerance: float = TOLERANCE,
) -> tuple[Array, Array]:
    """Solve `duals` (T, 6) over `tables` of rows, from `beta` and its `gradient` (T, L).

    All duals of a table share its n × n dot products. Returns the new β and gradient; the
    gradient is NaN where the solver did not converge.
    """
    xp, size = device.xp, max(map(len, tables))
    size += -size % 16
    dots, norms = xp.empty((len(tables), size, size), np.float32), xp.zeros((len(tables), size))
    for table, x in enumerate(tables):
        dot_products(device, x, dots[table])
        norms[table, : len(x)] = dots[table].diagonal()[: len(x)]
    work = xp.zeros((len(duals), 4, beta.shape[1]), np.float32)
    work[:, BETA], work[:, GRADIENT] = beta, gradient
    solved = xp.zeros(len(duals), bool)
    problems = (device.put(duals, np.int64), device.put(gains, np.float32))
    limits = (np.float32(cost), np.float32(tolerance))
    _solve(device, len(duals), dots, norms.astype(np.float32), *problems, *limits, work, solved)
    return work[:, BETA], xp.where(solved[:, None], work[:, GRADIENT], np.float32(np.nan))


def movable(device: Device, duals: np.ndarray, beta: Array, cost: float) -> tuple[Array, Array]:
    """Which variables (T, L) can still rise, and which can fall."""
    place, sizes = device.xp.arange(beta.shape[1]), device.put(duals)
    first = place < sizes[:, FIRST_SIZE, None]
    real = place < (sizes[:, FIRST_SIZE] + sizes[:, SECOND_SIZE])[:, None]
    bound = np.float32(cost)
    return real & (beta < bound * first), real & (beta > -bound * ~first)


def intercepts(
    device: Device, duals: np.ndarray, beta: Array, gradient: Array, cost: float
) -> Array:
    """b (T,) in f(x) = Σ βⱼk(x, xⱼ) + b: the middle of what the optimality conditions allow."""
    xp = device.xp
    rises, falls = movable(device, duals, beta, cost)
    top, bottom = xp.where(rises, gradient, -np.inf), xp.where(falls, gradient, np.inf)
    return (top.max(axis=1) + bottom.min(axis=1)) / 2


def solve_in_parts(
    device: Device, x: Array, dual: np.ndarray, gain: float, target: Array, cost: float, part: int
) -> tuple[Array, Array]:
    """As `solve`, from β = 0, for one dual whose dot products do not fit in memory.

    Each round solves for at most `part` variables: the worst violators and, against zigzags,
    those of the round before. The others' gradients follow in tiles.
    """
    xp = device.xp
    _, first_start, first_size, second_start, second_size, degree = map(int, dual)
    x = xp.concatenate([x[first_start:][:first_size], x[second_start:][:second_size]])
    beta, gradient = xp.zeros(len(x), np.float32), target[: len(x)].copy()
    previous = xp.zeros(0, np.int64)
    for _ in range(STEPS_PER_VARIABLE * -(-len(x) // part)):
        rises, falls = movable(device, dual[None], beta[None], cost)
        top, bottom = xp.where(rises[0], gradient, -np.inf), xp.where(falls[0], gradient, np.inf)
        gap = float(top.max() - bottom.min())
        if not gap > TOLERANCE:
            return beta, gradient
        worst = xp.concatenate([(-top).argsort()[: part // 4], bottom.argsort()[: part // 4]])
        active, previous = xp.unique(xp.concatenate([worst, previous])), worst
        split = int((active < first_size).sum())
        small = np.array([[0, 0, split, split, len(active) - split, degree]])
        start = (beta[active][None], gradient[active][None])
        tolerance = max(TOLERANCE / 2, gap / 10)
        moved, _ = solve(device, [x[active]], small, np.array([gain]), *start, cost, tolerance)
        change = moved[0] - beta[active]
        beta[active] = moved[0]
        machine = (degree, gain, change[change != 0][:, None])
        gradient -= kernel_sums(device, x, x[active[change != 0]], [machine])[0][:, 0]
    return beta, gradient * np.float32(np.nan)
