"""An ensemble of exact nearest-neighbour searches, each in a random subspace.

The CPU prunes most pairs (`leaves.py`). A GPU compares them all, by matrix products, which there
beats a pruned search with a thread for each query.
"""

from __future__ import annotations

import numpy as np

from airweft.kernels.batch import Batch, Rows, State
from airweft.kernels.device import Array, Device
from airweft.kernels.neighbours.classifier import remember, tally
from airweft.kernels.neighbours.leaves import prune_leaves
from airweft.kernels.neighbours.select import key_of, row_of
from airweft.kernels.scalar import INFINITY, TWO
from airweft.kernels.team import kernel, lane, lanes, team_max

# With fewer rows, finding the axes costs more than it saves.
LEAST_TO_PRUNE = 3000


def draw_subspaces(batch: Batch, count: int, purpose: str) -> np.ndarray:
    """(B, count, D) random halves of each problem's columns, padded with -1."""
    sizes = np.maximum(1, np.minimum(-(-batch.widths // 2), batch.widths - 1))
    subspaces = np.full((len(batch), count, sizes.max()), -1)
    for problem, rng in enumerate(batch.generators(purpose)):
        order = rng.random((count, batch.widths[problem])).argsort(axis=1)
        subspaces[problem, :, : sizes[problem]] = np.sort(order[:, : sizes[problem]])
    return subspaces


def fit(batch: Batch, count: int) -> State:
    return {**remember(batch), "subspaces": batch.device.put(draw_subspaces(batch, count, "knn"))}


@kernel(team=256)
def _closest(query: int, all_dots: Array, lengths: Array, out: Array) -> None:
    dots, key = all_dots[query], -key_of(INFINITY, 0)
    for row in range(lane(), len(dots), lanes()):
        key = max(key, -key_of(lengths[row] - TWO * dots[row], row))
    key = team_max(key)
    if lane() == 0:
        out[query] = row_of(-key)


def compare_all(device: Device, x: Array, queries: Array, subspaces: np.ndarray) -> Array:
    """(S, M): the row of `x` nearest each query in each subspace, from tiles of dot products."""
    nearest = device.xp.zeros((len(subspaces), len(queries)), np.int32)
    step, on_device = device.tile_rows(len(x)), device.put(subspaces)
    for columns, out in zip(on_device, nearest, strict=True):
        own, asked = x.take(columns, axis=1), queries.take(columns, axis=1)
        lengths = (own * own).sum(axis=1)
        for start in range(0, len(queries), step):
            dots = asked[start : start + step] @ own.T
            _closest(device, len(dots), dots, lengths, out[start : start + step])
    return nearest


def predict(state: State, rows: Rows) -> Array:
    """Class probabilities (B, M, K): the share of subspaces whose nearest row is of each class."""
    device, counts = rows.device, rows.device.get(state["counts"])
    subspaces = device.get(state["subspaces"])
    labels = device.xp.zeros((*rows.x.shape[:2], subspaces.shape[1]), np.int32)
    for problem, size in enumerate(counts.sum(axis=1)):
        x, queries = state["x"][problem, :size], rows.of(problem)
        own = subspaces[problem][:, subspaces[problem, 0] >= 0]
        prunes = not device.is_gpu and min(size, 10 * len(queries)) >= LEAST_TO_PRUNE
        nearest = (prune_leaves if prunes else compare_all)(device, x, queries, own)
        labels[problem, : nearest.shape[1]] = state["y"][problem][nearest].T
    return tally(device, labels, np.float32(1), counts.shape[1])
