"""The CPU's exact nearest-neighbour search in many subspaces of one table.

Rows are grouped into leaves of 64 neighbours, and each subspace is turned to its principal axes.
There a leaf's bounding box, or its rows' first few coordinates, rule most leaves out.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from airweft.kernels.device import Array, Device
from airweft.kernels.neighbours.select import key_of, row_of
from airweft.kernels.scalar import INFINITY, ZERO, larger, packed_value, smaller
from airweft.kernels.team import kernel, portable

LEAF = 64
# Coordinates in a bounding box, and those added to the distances between two checks.
BOX = 8
STRIDE = 16
FAR = INFINITY.view(np.int32)


@portable
def bits(distance: Any) -> Any:
    """Distances order as their bits do, and LLVM vectorises a minimum of integers."""
    return np.float32(distance).view(np.int32)


@portable
def least_leading(leaf: Array, query: Array) -> Any:
    """The least squared distance to a leaf's rows over the leading coordinates, as bits."""
    least = FAR
    for row in range(LEAF):
        total = ZERO
        for axis in range(STRIDE):
            gap = leaf[axis * LEAF + row] - query[axis]
            total += gap * gap
        least = min(least, bits(total))
    return least


@portable
def improve(leaf: Array, rows: Array, query: Array, best: Any, sums: Array) -> Any:
    """The key of the nearest row so far, after a look at this leaf that ends once it is lost."""
    bound = bits(packed_value(best))
    for first in range(0, len(query), STRIDE):
        block, part, least = leaf[first * LEAF :], query[first:], FAR
        for row in range(LEAF):
            total = sums[row] if first else ZERO
            for axis in range(STRIDE):
                gap = block[axis * LEAF + row] - part[axis]
                total += gap * gap
            sums[row] = total
            least = min(least, bits(total))
        if least > bound:
            return best
    for row in range(LEAF):
        best = min(best, key_of(sums[row], np.int64(rows[row])))
    return best


@kernel(team=1)
def _search(
    block: int,
    leaves: Array,
    rows: Array,
    queries: Array,
    likely: Array,
    keys: Array,
    floats: Array,
    waiting: Array,
) -> None:
    """Set `keys` for one block of neighbouring queries, which share each leaf while it is cached.

    `likely` holds a leaf for each query that gives it a tight bound, and is updated.
    """
    own = slice(block * LEAF, (block + 1) * LEAF)
    asked, best, homes = queries[own], keys[own], likely[own]
    bounds, gaps, sums = floats[:LEAF], floats[LEAF : 2 * LEAF], floats[2 * LEAF : 3 * LEAF]
    leading, boxes = floats[3 * LEAF :], floats[(3 + BOX) * LEAF :]
    if block == 0:
        for leaf in range(len(leaves)):
            for axis in range(BOX):
                values = leaves[leaf, axis * LEAF : (axis + 1) * LEAF]
                low = high = values[0]
                for value in values:
                    low, high = smaller(low, value), larger(high, value)
                boxes[2 * (leaf * BOX + axis)], boxes[2 * (leaf * BOX + axis) + 1] = low, high
    for at in range(LEAF):
        best[at] = improve(leaves[homes[at]], rows[homes[at]], asked[at], key_of(INFINITY, 0), sums)
        bounds[at] = packed_value(best[at])
        for axis in range(BOX):
            leading[axis * LEAF + at] = asked[at, axis]
    for leaf in range(len(leaves)):
        box, alive = boxes[2 * leaf * BOX :], np.int32(0)
        for at in range(LEAF):
            total = ZERO
            for axis in range(BOX):
                value = leading[axis * LEAF + at]
                gap = value - smaller(larger(value, box[2 * axis]), box[2 * axis + 1])
                total += gap * gap
            gaps[at] = total
            alive = np.int32(alive | np.int32(total <= bounds[at]))
        if not alive:
            continue
        # Each stage lists its survivors without a branch, which would be mispredicted.
        count = kept = 0
        for at in range(LEAF):
            waiting[np.uint64(count)] = at
            count += (gaps[at] <= bounds[at]) & (homes[at] != leaf)
        for place in range(count):
            at = waiting[np.uint64(kept)] = waiting[place]
            kept += least_leading(leaves[leaf], asked[at]) <= bits(bounds[at])
        for place in range(kept):
            at = waiting[place]
            key = improve(leaves[leaf], rows[leaf], asked[at], best[at], sums)
            if key < best[at]:
                best[at], bounds[at], homes[at] = key, packed_value(key), leaf


def _principal_axes(scatter: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(scatter)[1][:, ::-1].astype(np.float32)


def _leaves_of(points: np.ndarray) -> np.ndarray:
    """(leaves, 64) rows, each leaf a cell of a k-d tree. The last repeats a row to fill up."""
    order, cells, columns = np.arange(len(points)), [(0, len(points))], points.T.copy()
    while cells:
        start, stop = cells.pop()
        if stop - start > LEAF:
            own = columns.take(order[start:stop], axis=1)
            half = -(-(stop - start) // (2 * LEAF)) * LEAF
            order[start:stop] = order[start:stop][own[own.var(axis=1).argmax()].argpartition(half)]
            cells += [(start, start + half), (start + half, stop)]
    return np.pad(order, (0, -len(order) % LEAF), mode="edge").reshape(-1, LEAF)


def prune_leaves(device: Device, x: Array, queries: Array, subspaces: np.ndarray) -> Array:
    """(S, M): the row of `x` (N, P) nearest each query (M, P) in each of `subspaces` (S, D)."""
    scatter = (x.T @ x).astype(np.float64)
    leading = _principal_axes(scatter)[:, :BOX]
    points, query_points = x @ leading, queries @ leading
    rows, order = _leaves_of(points), _leaves_of(query_points).ravel()
    by_leaf, asked = x[rows].transpose(0, 2, 1).copy(), queries[order].T.copy()
    centres = points[rows].mean(axis=1)
    homes = np.concatenate(
        [
            ((centres**2).sum(axis=1) - 2 * query_points[block] @ centres.T).argmin(axis=1)
            for block in order.reshape(-1, LEAF)
        ]
    )
    nearest = np.zeros((len(subspaces), len(queries)), np.int32)

    def search_share(share: np.ndarray) -> None:
        likely, keys = homes.copy(), np.empty(len(order), np.int64)
        floats = device.empty(((3 + BOX) * LEAF + 2 * BOX * len(rows),), np.float32)
        padding = -subspaces.shape[1] % STRIDE
        leaves = device.empty((len(rows), subspaces.shape[1] + padding, LEAF), np.float32)
        for at in share:
            columns = subspaces[at]
            axes = _principal_axes(scatter[np.ix_(columns, columns)])
            axes = np.pad(axes, ((0, 0), (0, padding)))
            np.matmul(axes.T.copy(), by_leaf.take(columns, axis=1), out=leaves)
            inputs = (leaves.reshape(len(rows), -1), rows, asked[columns].T @ axes, likely, keys)
            _search(device.serial(), len(order) // LEAF, *inputs, floats, np.empty(LEAF, np.uint32))
            nearest[at, order] = row_of(keys)

    device.map(search_share, np.array_split(np.arange(len(subspaces)), device.threads))
    return nearest
