"""Quantile bins: each value of a batch as one byte."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from airweft.kernels.batch import Rows
from airweft.kernels.device import Array
from airweft.kernels.scalar import HALF
from airweft.kernels.team import kernel, lane, lanes, portable

# Columns are padded to whole groups of this many, one CPU vector of int32.
GROUP = 16
CHUNK = 64


class Bins(NamedTuple):
    """`codes` (B, N, P') counts the `edges` (B, P', bins) below each value; P' is whole groups.

    Unused edges are infinite, and the last always is. `bins` is a power of two.
    """

    codes: Array
    edges: Array


@portable
def past_ties(values: Array, place: int) -> int:
    """The first place in sorted `values` whose value is greater than that at `place`."""
    value, start, stop = values[place], place + 1, len(values)
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if values[middle] <= value else (start, middle)
    return start


@kernel(team=32)
def _cut_columns(task: int, ordered: Array, sizes: Array, all_bins: Array, edges: Array) -> None:
    problem, first = task // (edges.shape[1] // GROUP), task % (edges.shape[1] // GROUP) * GROUP
    rows, bins = sizes[problem], all_bins[problem]
    for column in range(first + lane(), min(first + GROUP, ordered.shape[1]), lanes()):
        values = ordered[problem, column, :rows]
        distinct = start = 0
        while start < rows and distinct <= bins:
            distinct, start = distinct + 1, past_ties(values, start)
        start = 0
        for cut in range(bins - 1):
            share = 1 if distinct <= bins else max(1, (rows - start) // (bins - cut))
            start = past_ties(values, start + share - 1)
            if start == rows:
                break
            edge = HALF * values[start - 1] + HALF * values[start]
            edges[problem, column, cut] = edge if edge < values[start] else values[start - 1]


@kernel(team=CHUNK)
def _encode(task: int, x: Array, edges: Array, codes: Array) -> None:
    chunks = (x.shape[1] + CHUNK - 1) // CHUNK
    problem, first = task // chunks, task % chunks * CHUNK
    rows, result = x[problem, first : first + CHUNK], codes[problem, first:]
    for column in range(x.shape[2]):
        cuts = edges[problem, column]
        for row in range(lane(), len(rows), lanes()):
            value, code = rows[row, column], np.int32(0)
            for cut in range(len(cuts)):  # a few vector comparisons, faster than a binary search
                code = np.int32(code + np.int32(cuts[cut] < value))
            result[row, column] = code


def bin_rows(rows: Rows, bins: list[int]) -> Bins:
    """Cut each column of problem b into at most bins[b] ≤ 256 bins of about equal count.

    A column with no more distinct values than that gets one bin for each. Edges lie half-way
    between neighbouring values.
    """
    device, xp = rows.device, rows.device.xp
    problems, size, width = rows.x.shape
    groups = -(-width // GROUP)
    capacity = max(8, 1 << (max(bins) - 1).bit_length())
    edges = device.empty((problems, groups * GROUP, capacity), np.float32)
    edges[...] = np.inf
    ordered = rows.x.swapaxes(1, 2).copy()
    for columns, count in zip(ordered, rows.sizes, strict=True):
        columns[:, count:] = np.inf
        columns.sort(axis=1)
    _cut_columns(
        device, problems * groups, ordered, device.put(rows.sizes), device.put(bins), edges
    )
    codes = xp.zeros((problems, size, groups * GROUP), np.uint8)
    _encode(device, problems * -(-size // CHUNK), rows.x, edges, codes)
    return Bins(codes, edges)
