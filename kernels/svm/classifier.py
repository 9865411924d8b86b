"""One-against-one SVM classifiers, all solved from one matrix of dot products a problem."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from airweft.kernels.batch import Batch, Rows, State
from airweft.kernels.device import Array
from airweft.kernels.svm import smo
from airweft.kernels.svm.functions import kernel_sums

# The share of the memory budget that dot products may take.
MATRIX_SHARE = 0.6
LARGEST_PART = 4096


class Machine(NamedTuple):
    """A kernel of this degree (0 for Gaussian) on features divided by `scale`·√P."""

    degree: int
    scale: float = 1.0


def _solve(batch: Batch, duals: np.ndarray, gains: np.ndarray, cost: float) -> tuple[Array, Array]:
    """β and its gradient (T, L), from as many problems' dot products at once as memory holds."""
    device, xp = batch.device, batch.device.xp
    length = int((duals[:, smo.FIRST_SIZE] + duals[:, smo.SECOND_SIZE]).max())
    first = xp.arange(length) < device.put(duals[:, smo.FIRST_SIZE, None])
    gradient = xp.where(first, np.float32(1), np.float32(-1))
    beta = xp.zeros_like(gradient)
    room = MATRIX_SHARE * device.memory / 4
    at_once = int(room // batch.x.shape[1] ** 2)
    if at_once == 0:
        part = int(np.clip(room**0.5, 8, LARGEST_PART))
        for task, dual in enumerate(duals):
            x = batch.of(dual[smo.MATRIX])
            solution = smo.solve_in_parts(device, x, dual, gains[task], gradient[task], cost, part)
            beta[task, : len(solution[0])], gradient[task, : len(solution[0])] = solution
        return beta, gradient
    launches = -(-len(batch) // at_once) if device.is_gpu else len(batch)
    for problems in np.array_split(np.arange(len(batch)), launches):
        tasks = np.flatnonzero(np.isin(duals[:, smo.MATRIX], problems))
        local, own = duals[tasks], device.put(tasks)
        local[:, smo.MATRIX] -= problems[0]
        tables = [batch.of(problem) for problem in problems.tolist()]
        start = (beta[own], gradient[own])
        beta[own], gradient[own] = smo.solve(device, tables, local, gains[tasks], *start, cost)
    return beta, gradient


def fit(batch: Batch, machines: Sequence[Machine], cost: float = 1.0) -> list[State]:
    """A state for each machine: `coefficients` (B, N, K − 1) and `bias` (B, K, K).

    A row's coefficients are its β against each other class. For a < b, class a wins where
    Σ βⱼk(x, xⱼ) + bias[a, b] > 0.
    """
    device, xp = batch.device, batch.device.xp
    counts, bounds, classes = batch.counts, batch.bounds, batch.classes
    gains = 1 / np.outer([machine.scale**2 for machine in machines], batch.widths)
    # Narrow and high-degree kernels take the most steps; started first, they leave no stragglers.
    slowest_first = np.lexsort(([-own.degree for own in machines], [own.scale for own in machines]))
    tasks = [
        (machine, problem, a, b)
        for machine in slowest_first
        for problem in range(len(batch))
        for a, b in combinations(np.flatnonzero(counts[problem]), 2)
    ]
    machine, problem, a, b = np.array(tasks).T
    degrees = np.array([each.degree for each in machines])
    runs = (bounds[problem, a], counts[problem, a], bounds[problem, b], counts[problem, b])
    duals = np.stack([problem, *runs, degrees[machine]], axis=1)
    beta, gradient = _solve(batch, duals, gains[machine, problem], cost)

    coefficients = xp.zeros((*gains.shape, batch.x.shape[1], classes - 1), np.float32)
    for task, (machine_at, at, low, high) in enumerate(tasks):
        own, split = coefficients[machine_at, at], counts[at, low]
        own[bounds[at, low] : bounds[at, low + 1], high - 1] = beta[task, :split]
        own[bounds[at, high] : bounds[at, high + 1], low] = beta[task, split:][: counts[at, high]]
    bias = xp.zeros((*gains.shape, classes, classes), np.float32)
    where = tuple(device.put(index) for index in (machine, problem, a, b))
    bias[where] = smo.intercepts(device, duals, beta, gradient, cost)
    common = {"x": batch.x, "bounds": device.put(bounds)}
    return [
        {
            **common,
            "coefficients": coefficients[at],
            "bias": bias[at],
            "degree": xp.full(len(batch), degrees[at]),
            "gain": device.put(gains[at]),
        }
        for at in range(len(machines))
    ]


def margins(states: Sequence[State], rows: Rows) -> Array:
    """(S, B, M, K, K): how far each class beats each other, for states of one `fit`."""
    device, xp = rows.device, rows.device.xp
    bounds = device.get(states[0]["bounds"])
    classes = bounds.shape[1] - 1
    degrees, gains, coefficients = (
        xp.stack([state[name] for state in states], axis=1)
        for name in ("degree", "gain", "coefficients")
    )
    sums = xp.zeros((len(states), *rows.x.shape[:2], classes, classes), np.float32)
    for problem, label in np.ndindex(len(rows), classes):
        own = slice(*bounds[problem, label : label + 2])
        machines = (degrees[problem], gains[problem], coefficients[problem, :, own])
        parts = kernel_sums(device, rows.of(problem), states[0]["x"][problem, own], *machines)
        result, parts = sums[:, problem, : rows.sizes[problem], label], parts.swapaxes(1, 2)
        result[..., :label], result[..., label + 1 :] = parts[..., :label], parts[..., label:]
    bias = xp.stack([state["bias"] for state in states])[:, :, None]
    upper = (sums + sums.swapaxes(3, 4) + bias) * xp.triu(xp.ones((classes, classes), bool), 1)
    return upper - upper.swapaxes(3, 4)


def predict(states: Sequence[State], rows: Rows) -> list[Array]:
    """Class scores (B, M, K): the pairs that a class wins, and a fraction that settles ties.

    The fraction, within ±⅓, grows with the sum of the class's margins.
    """
    xp = rows.device.xp
    present = (xp.diff(states[0]["bounds"], axis=1) > 0)[:, None]
    between = margins(states, rows)
    total = between.sum(axis=4)
    scores = (between > 0).sum(axis=4, dtype=np.float32) + total / (3 * (xp.abs(total) + 1))
    return list(xp.where(present, scores, np.float32(-np.inf)))
