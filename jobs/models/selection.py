"""Feature ranking by mRMR, on each problem's training rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from airweft.jobs.models.problems import Problem, make_batch, shrinking
from airweft.kernels import mrmr
from airweft.kernels.device import Device


def rank_features(
    table: np.ndarray,
    problems: Sequence[Problem],
    count: int,
    n_classes: int,
    device: Device,
    *,
    criterion: str = "miq",
) -> list[np.ndarray]:
    """Each problem's best `count` columns of the table, best first."""
    on_device = device.put(table, np.float32)

    def rank(problems: Sequence[Problem]) -> list[np.ndarray]:
        orders = mrmr.rank(make_batch(on_device, problems, n_classes, device)[0], count, criterion)
        return [p.columns[order[order >= 0]] for p, order in zip(problems, orders, strict=True)]

    return shrinking(rank, problems, device)
