"""An ensemble of exact nearest-neighbour searches, each in a random subspace.

A GPU compares every pair. The CPU turns each subspace to its principal axes, where a few
coordinates rule out most of the rows, a leaf of neighbouring rows at a time.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from airweft.kernels.batch import Batch, Rows, State
from airweft.kernels.device import Array, Device
from airweft.kernels.neighbours.classifier import remember, tally
from airweft.kernels.neighbours.select import key_of, row_of
from airweft.kernels.scalar import INFINITY, TWO, ZERO, packed_value
from airweft.kernels.team import kernel, lane, lanes, portable, team_max

LEAF = 64
# Coordinates that are added between two checks, and that a leaf's bounding box has.
STRIDE = 8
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


@portable
def leaf_distances(leaf: Array, query: Array, bound: Any, sums: Array) -> bool:
    """Squared distances to a leaf's rows, or False as soon as all are beyond `bound`."""
    for row in range(len(sums)):
        sums[row] = ZERO
    for first in range(0, len(query), STRIDE):
        block, part, alive = leaf[first // STRIDE], query[first:], np.int32(0)
        for row in range(len(sums)):
            total = sums[row]
            for axis in range(STRIDE):
                gap = block[axis * LEAF + row] - part[axis]
                total += gap * gap
            sums[row] = total
            alive |= np.int32(total <= bound)
        if not alive:
            return False
    return True


@kernel(team=1)
def _search_leaves(
    task: int, leaves: Array, rows: Array, boxes: Array, queries: Array, scratch: Array, out: Array
) -> None:
    gaps, sums = scratch[0, : len(leaves)], scratch[1, : rows.shape[1]]
    for at in range(len(queries)):
        query, home = queries[at], key_of(INFINITY, 0)
        for leaf in range(len(leaves)):
            total = ZERO
            for axis in range(STRIDE):
                gap = max(boxes[0, axis, leaf] - query[axis], query[axis] - boxes[1, axis, leaf])
                total += max(gap, ZERO) * max(gap, ZERO)
            gaps[leaf] = total
            home = min(home, key_of(total, leaf))
        # `out` arrives holding a likely leaf, whose rows give a tight bound from the start.
        best, bound = key_of(INFINITY, 0), INFINITY
        first = out[at] if out[at] >= 0 else row_of(home)
        for turn in range(-1, len(leaves)):
            leaf = first if turn < 0 else turn
            if gaps[leaf] <= bound and leaf_distances(leaves[leaf], query, bound, sums):
                before = best
                for row in range(len(sums)):
                    best = min(best, key_of(sums[row], np.int64(rows[leaf, row])))
                bound = packed_value(best)
                if best < before:
                    out[at] = leaf
            gaps[leaf] = np.float32(np.nan)
        scratch[2, at] = np.int32(row_of(best)).view(np.float32)


def _principal_axes(scatter: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(scatter)[1][:, ::-1].astype(np.float32)


def _leaf_order(points: np.ndarray) -> np.ndarray:
    """An order of rows in which each run of 64 is a cell of a k-d tree."""
    order, cells = np.arange(len(points)), [(0, len(points))]
    while cells:
        start, stop = cells.pop()
        if stop - start > LEAF:
            own, half = points[order[start:stop]], -(-(stop - start) // (2 * LEAF)) * LEAF
            widest = own[:, own.var(axis=0).argmax()]
            order[start:stop] = order[start:stop][widest.argpartition(half)]
            cells += [(start, start + half), (start + half, stop)]
    return order


def prune_leaves(device: Device, x: Array, queries: Array, subspaces: np.ndarray) -> Array:
    """As `compare_all`, on the CPU, without looking at most pairs."""
    scatter = (x.T @ x).astype(np.float64)
    leading = _principal_axes(scatter)[:, :STRIDE]
    order, query_order = _leaf_order(x @ leading), _leaf_order(queries @ leading)
    rows = np.pad(order, (0, -len(x) % LEAF), mode="edge").reshape(-1, LEAF).astype(np.int32)
    by_leaf = np.ascontiguousarray(x[rows].transpose(0, 2, 1))
    asked = np.ascontiguousarray(queries[query_order].T)
    nearest = np.zeros((len(subspaces), len(queries)), np.int32)

    def search_share(share: np.ndarray) -> None:
        likely = np.full(len(queries), -1, np.int32)
        scratch = np.empty((3, max(len(rows), LEAF, len(queries))), np.float32)
        for at in share:
            columns = subspaces[at]
            axes = _principal_axes(scatter[np.ix_(columns, columns)])
            axes = np.pad(axes, ((0, 0), (0, -len(columns) % STRIDE)))
            leaves = np.ascontiguousarray(axes.T) @ by_leaf.take(columns, axis=1)
            corners = (leaves[:, :STRIDE].min(axis=2).T, leaves[:, :STRIDE].max(axis=2).T)
            inputs = (
                leaves.reshape(len(rows), -1, STRIDE * LEAF),
                rows,
                np.array(corners, order="C"),
            )
            _search_leaves(device.serial(), 1, *inputs, asked[columns].T @ axes, scratch, likely)
            nearest[at, query_order] = scratch[2, : len(queries)].view(np.int32)

    device.map(search_share, np.array_split(np.arange(len(subspaces)), device.threads))
    return nearest


def predict(state: State, rows: Rows) -> Array:
    """Class probabilities (B, M, K): the share of subspaces whose nearest row is of each class."""
    device = rows.device
    counts, subspaces = device.get(state["counts"]), device.get(state["subspaces"])
    result = device.xp.zeros((*rows.x.shape[:2], counts.shape[1]), np.float32)
    for problem, size in enumerate(counts.sum(axis=1)):
        prunes = not device.is_gpu and min(size, 10 * rows.sizes[problem]) >= LEAST_TO_PRUNE
        own = subspaces[problem][:, subspaces[problem, 0] >= 0]
        search = prune_leaves if prunes else compare_all
        nearest = search(device, state["x"][problem, :size], rows.of(problem), own)
        labels = state["y"][problem][nearest].T
        result[problem, : len(labels)] = tally(device, labels, np.float32(1), counts.shape[1])
    return result
