"""Single trees, bagged trees, and the scores of any sum of trees."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from airweft.kernels.batch import Batch, Rows, State
from airweft.kernels.bins import Bins, bin_rows
from airweft.kernels.device import Array, Device
from airweft.kernels.scalar import draw
from airweft.kernels.team import add_to, kernel, lane, lanes
from airweft.kernels.trees.grow import Grower, Rule, Trees

CHUNK = 256
# Single and boosted trees leave smaller nodes whole.
LEAST_ROWS = 10


def tree_bins(batch: Batch) -> Bins:
    """256 bins a feature, or 64 where so many would hold under eight rows each."""
    return bin_rows(batch, [256 if size >= 2048 else 64 for size in batch.sizes])


def as_state(device: Device, trees: Trees, values: Array) -> State:
    """Trees with `values` (B, T, nodes, K) at their nodes, in the form that `predict` takes."""
    return {
        "feature": trees.feature,
        "threshold": trees.threshold,
        "left": trees.left,
        "values": device.put(values, np.float32),
    }


def class_shares(device: Device, trees: Trees) -> Array:
    total = trees.sums.sum(axis=3, keepdims=True)
    return trees.sums / device.xp.where(total > 0, total, 1)


def fit_trees(batch: Batch, splits: Sequence[int]) -> list[State]:
    """A Gini tree for each limit on splits. One is grown; the others are its prefixes."""
    device, xp = batch.device, batch.device.xp
    rule = Rule(max(splits), LEAST_ROWS)
    grow = Grower(device, batch.shared(tree_bins), batch.widths, batch.classes, rule, 1)
    trees = grow(batch.members[:, None].astype(np.int32), xp.ones((len(batch), 1), np.float32))
    state = as_state(device, trees, class_shares(device, trees))
    return [{**state, "left": trees.left * (trees.left < 2 * limit)} for limit in splits]


@kernel(team=256)
def _bootstrap(task: int, y: Array, sizes: Array, seeds: Array, counts: Array) -> None:
    problem, tree = task // seeds.shape[1], task % seeds.shape[1]
    for turn in range(lane(), sizes[problem], lanes()):
        row = draw(seeds[problem, tree], -1, turn, sizes[problem])
        add_to(counts[problem, tree, y[problem, row]], row, np.int32(1))


def fit_bagged(batch: Batch, count: int) -> State:
    """`count` full-grown trees on bootstrap samples, each node trying √P features."""
    device, xp = batch.device, batch.device.xp
    seeds = np.stack([rng.integers(2**32, size=count) for rng in batch.generators("bagged")])
    counts = xp.zeros((len(batch), count, batch.classes, batch.x.shape[1]), np.int32)
    _bootstrap(device, seeds.size, batch.y, device.put(batch.sizes), device.put(seeds), counts)
    tried = np.maximum(1, np.sqrt(batch.widths).astype(int))
    rule = Rule(batch.x.shape[1], sample=int(tried.max()))
    grow = Grower(device, batch.shared(tree_bins), batch.widths, batch.classes, rule, count)
    grow.sample(tried, seeds)
    trees = grow(counts, xp.ones(seeds.shape, np.float32))
    return as_state(device, trees, class_shares(device, trees) / count)


@kernel(team=CHUNK)
def _add_leaves(
    task: int, x: Array, feature: Array, threshold: Array, left: Array, values: Array, out: Array
) -> None:
    chunks = (x.shape[1] + CHUNK - 1) // CHUNK
    problem, first = task // chunks, task % chunks * CHUNK
    for tree in range(feature.shape[1]):
        tested, cut, child = feature[problem, tree], threshold[problem, tree], left[problem, tree]
        for row in range(first + lane(), min(first + CHUNK, x.shape[1]), lanes()):
            own, node = x[problem, row], np.uint32(0)
            while child[node] != 0:
                node = np.uint32(child[node] + (own[np.uint32(tested[node])] > cut[node]))
            for output in range(values.shape[3]):
                out[problem, output, row] += values[problem, tree, node, output]


def sum_leaves(state: State, rows: Rows) -> Array:
    """(B, K, M): the sum over trees of the values at the leaf that each row reaches."""
    problems, size, _ = rows.x.shape
    out = rows.device.xp.zeros((problems, state["values"].shape[3], size), np.float32)
    parts = (state[name] for name in ("feature", "threshold", "left", "values"))
    _add_leaves(rows.device, problems * -(-size // CHUNK), rows.x, *parts, out)
    return out


def predict(state: State, rows: Rows) -> Array:
    """Class probabilities (B, M, K)."""
    scores = sum_leaves(state, rows)
    return (scores / scores.sum(axis=1, keepdims=True)).transpose(0, 2, 1)


def join(device: Device, states: Sequence[State]) -> State:
    """The trees of several states as one."""
    return {name: device.xp.concatenate([s[name] for s in states], axis=1) for name in states[0]}
