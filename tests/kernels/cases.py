"""Small seeded problems, and the plain float64 view of them that references take."""

from typing import NamedTuple

import numpy as np

from airweft.jobs.models.problems import Problem, make_batch
from airweft.kernels.batch import standardise


class Case(NamedTuple):
    batch: object
    queries: object

    def each(self, *results):
        """For each problem: x, y, the query rows, and its own part of each result."""
        get = self.batch.device.get
        for at, (size, width) in enumerate(zip(self.batch.sizes, self.batch.widths, strict=True)):
            x, asked = (get(rows.of(at))[:, :width].astype(float) for rows in self)
            parts = [get(result)[at, : len(asked)] for result in results]
            yield x, get(self.batch.y)[at, :size], asked, *parts


def as_case(device, table, problems, classes):
    table = device.put(table, np.float32)
    batch, scaler = make_batch(table, problems, classes, device)
    return Case(batch, standardise(device, table, [p.query for p in problems], scaler))


def blobs(device, rows, columns=4, levels=None, seed=0):
    """Two problems of unequal size and width over three overlapping classes."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(2 * rows) % 3
    table = rng.normal(size=(2 * rows, columns)) + rng.normal(size=(3, columns))[labels]
    if levels:
        table = np.round(table * levels / np.ptp(table, axis=0))
    order, spare = rng.permutation(2 * rows), rows // 3
    problems = [
        Problem(own[:size], own[size:][:spare], np.arange(width), labels, size, own[-spare - cut :])
        for own, size, width, cut in [
            (order, rows, columns, 0),
            (order[::-1], rows - 5, columns - 1, -2),
        ]
    ]
    return as_case(device, table, problems, 3)


def whole(device, table, labels):
    """One problem that trains on all rows and queries them all."""
    rows = np.arange(len(table))
    problem = Problem(rows, rows[:0], np.arange(table.shape[1]), labels, 0, rows)
    return as_case(device, table, [problem], labels.max() + 1)
