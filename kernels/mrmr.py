"""Minimum-redundancy maximum-relevance ranking, from mutual information on quantile bins."""

from __future__ import annotations

import numpy as np

from airweft.kernels.batch import Batch
from airweft.kernels.bins import GROUP, bin_rows
from airweft.kernels.device import Array
from airweft.kernels.team import add_to, kernel, lane, lanes

MOST_BINS = 16
# Information below this many nats is rounding error.
NEGLIGIBLE = 1e-12


def bin_count(rows: int) -> int:
    """∛n bins, at most 16: with more, chance alone makes any two columns look dependent."""
    return int(np.clip(round(rows ** (1 / 3)), 2, MOST_BINS))


@kernel(team=256)
def _count_pairs(task: int, codes: Array, other: Array, sizes: Array, counts: Array) -> None:
    problem, group = task // counts.shape[1], task % counts.shape[1]
    for row in range(lane(), sizes[problem], lanes()):
        cells = counts[problem, group, np.uint32(other[problem, row])]
        own = codes[problem, row, group * GROUP :]
        for side in range(GROUP):
            add_to(cells, side * MOST_BINS + np.int64(own[side]), np.int32(1))


def information(batch: Batch, codes: Array, other: Array, levels: int) -> Array:
    """I = Σ p(a, b)·ln(p(a, b)/p(a)p(b)) in nats (B, P), of each column with `other` (B, N)."""
    device, xp = batch.device, batch.device.xp
    problems, groups = len(batch), codes.shape[2] // GROUP
    counts = xp.zeros((problems, groups, levels, GROUP * MOST_BINS), np.int32)
    sizes = device.put(batch.sizes)
    _count_pairs(device, problems * groups, codes, device.put(other, np.int32), sizes, counts)
    joint = counts.reshape(problems, groups, levels, GROUP, MOST_BINS)

    def weighted_log(count: Array) -> Array:
        return count * xp.log(xp.maximum(count, 1).astype(np.float64))

    total = weighted_log(joint).sum(axis=(2, 4))
    total -= weighted_log(joint.sum(axis=2)).sum(axis=3)
    total -= weighted_log(joint.sum(axis=4)).sum(axis=2)
    nats = total.reshape(problems, -1) / sizes[:, None] + xp.log(sizes)[:, None]
    return nats[:, : batch.x.shape[2]]


def rank(batch: Batch, count: int, criterion: str) -> np.ndarray:
    """The first `count` columns (B, count), best first; -1 once a problem has no more.

    The first has the greatest relevance V = I(x; y). Each later one maximises V/W (`miq`) or
    V − W (`mid`), W being its mean information with those already chosen. Irrelevant columns
    come last.
    """
    device, xp = batch.device, batch.device.xp
    codes = bin_rows(batch, [bin_count(size) for size in batch.sizes]).codes
    relevance = information(batch, codes, batch.y, batch.classes)
    redundancy = xp.zeros_like(relevance)
    problem = xp.arange(len(batch))
    free = device.put(np.arange(batch.x.shape[2]) < batch.widths[:, None])
    chosen: list[Array] = []
    for turn in range(min(count, batch.x.shape[2])):
        merit = relevance
        if turn:
            redundancy += information(batch, codes, codes[problem, :, chosen[-1]], MOST_BINS)
            mean = xp.maximum(redundancy / turn, NEGLIGIBLE)
            merit = relevance / mean if criterion == "miq" else relevance - mean
        merit = xp.where(relevance > NEGLIGIBLE, merit, -1e30)
        # Rounded, so that columns that tie do so on every device and the first of them wins.
        chosen.append(xp.where(free, merit.astype(np.float32), -np.inf).argmax(axis=1))
        free[problem, chosen[-1]] = False
    order = device.get(xp.stack(chosen, axis=1))
    return np.where(np.arange(len(chosen)) < batch.widths[:, None], order, -1)
