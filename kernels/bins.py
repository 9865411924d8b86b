"""Quantile bins: each value of a batch as one byte."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from airweft.kernels.batch import Rows
from airweft.kernels.device import Array
from airweft.kernels.scalar import HALF
from airweft.kernels.team import kernel, lane, lanes

# Columns are padded to whole groups of this many, one CPU vector of int32.
GROUP = 16
CHUNK = 64


class Bins(NamedTuple):
    """`codes` (B, N, P') counts the `edges` (B, P', bins) below each value; P' is whole groups.

    Unused edges are infinite, and the last always is. `bins` is a power of two.
    """

    codes: Array
    edges: Array


@kernel(team=128)
def _cut_columns(task: int, ordered: Array, bins: int, edges: Array) -> None:
    rows = ordered.shape[1]
    for column in range(lane(), len(ordered), lanes()):
        values = ordered[column]
        distinct, checked = 1, 1
        while checked < rows and distinct <= bins:
            distinct += values[checked] != values[checked - 1]
            checked += 1
        start = 0
        for cut in range(bins - 1):
            share = 1 if distinct <= bins else max(1, (rows - start) // (bins - cut))
            last = values[start + share - 1]
            # The bin takes in all ties of its last value.
            start, stop = start + share, rows
            while start < stop:
                middle = (start + stop) // 2
                start, stop = (middle + 1, stop) if values[middle] <= last else (start, middle)
            if start == rows:
                break
            edge = HALF * last + HALF * values[start]
            edges[column, cut] = edge if edge < values[start] else last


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
    for problem in range(problems):
        ordered = rows.of(problem).T.copy()
        ordered.sort(axis=1)
        _cut_columns(device, 1, ordered, int(bins[problem]), edges[problem])
    codes = xp.zeros((problems, size, groups * GROUP), np.uint8)
    _encode(device, problems * -(-size // CHUNK), rows.x, edges, codes)
    return Bins(codes, edges)
