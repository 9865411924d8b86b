"""What a model is asked to learn: rows and columns of one table, and their classes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from airweft.kernels.batch import Batch, State, fit_scaler, stack_ragged, standardise
from airweft.kernels.device import Array, Device, out_of_memory

T = TypeVar("T")


@dataclass(frozen=True)
class Change:
    """For each table row, the last known level and the one to predict; and the class edges."""

    now: np.ndarray
    then: np.ndarray
    edges: np.ndarray


@dataclass(frozen=True)
class Problem:
    """Learn `labels` (a class for each table row) from `columns`, and predict the `query` rows.

    Only the `train` rows are fitted. The `valid` rows say when to stop.
    """

    train: np.ndarray
    valid: np.ndarray
    columns: np.ndarray
    labels: np.ndarray
    seed: int
    query: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    change: Change | None = None

    @property
    def train_by_class(self) -> np.ndarray:
        return self.train[np.argsort(self.labels[self.train].astype(np.int16), kind="stable")]


def make_batch(
    table: Array, problems: Sequence[Problem], n_classes: int, device: Device
) -> tuple[Batch, State]:
    """The problems' rows on the device, filled and scaled by their training rows; the scaler."""
    train, valid = [p.train_by_class for p in problems], [p.valid for p in problems]

    def stacked(parts: list[np.ndarray]) -> Array:
        return device.put(stack_ragged(parts, -1, np.int32))

    def classes_of(rows: list[np.ndarray]) -> list[np.ndarray]:
        return [problem.labels[own] for problem, own in zip(problems, rows, strict=True)]

    columns = stacked([problem.columns for problem in problems])
    scaler = fit_scaler(device, table, stacked([problem.train for problem in problems]), columns)
    rows, labels = standardise(device, table, train, scaler), classes_of(train)
    batch = Batch(
        device,
        rows.x,
        rows.sizes,
        y=stacked(labels),
        counts=np.stack([np.bincount(own, minlength=n_classes) for own in labels]),
        widths=np.array([len(problem.columns) for problem in problems]),
        seeds=np.array([problem.seed for problem in problems], np.uint64),
        valid=standardise(device, table, valid, scaler),
        valid_y=stacked(classes_of(valid)),
    )
    return batch, scaler


def batch_size(rows: int, columns: int, device: Device) -> int:
    """How many problems over a table of this shape to compute together."""
    if not device.is_gpu:
        return int(np.clip(4000 // max(rows, 1), 1, 4))
    # Copies of the rows, the bagged trees' nodes, and a histogram for each of a tree's leaves.
    per_problem = rows * (24 * columns + 6000) + 450_000 * columns
    return int(np.clip(device.memory // per_problem, 1, 200))


def shrinking(
    compute: Callable[[Sequence[Problem]], list[T]], problems: Sequence[Problem], device: Device
) -> list[T]:
    """`compute(problems)`, in halves and halves of those for as long as memory runs out."""
    try:
        return compute(problems) if problems else []
    except Exception as error:
        if len(problems) == 1 or not out_of_memory(error):
            raise
    device.release()  # outside the handler, whose traceback holds the arrays
    half = len(problems) // 2
    return shrinking(compute, problems[:half], device) + shrinking(compute, problems[half:], device)
