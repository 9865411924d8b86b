"""The redundancy study's kernels on simulated inputs, for `benchmarks/gpu.py`.

Each case takes `small` and returns a function of a device, whose arrays must agree on all devices.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from airweft.kernels.device import Device
from airweft.kernels.redundancy.autoregression import dynamics, unit_roots
from airweft.kernels.redundancy.closing import Rules, closing_order
from airweft.kernels.redundancy.medoids import fuzzy_medoids, random_starts
from airweft.kernels.redundancy.rebuild import most_alike, predict, regress

Case = Callable[[Device], dict[str, np.ndarray]]


def coupled_series(stations: int, steps: int) -> np.ndarray:
    """(stations, 2, steps), each station a stable VAR(2) of its own."""
    random = np.random.default_rng(0)
    series = random.standard_normal((steps, 2, stations))
    first, second = random.uniform(0, 0.22, (2, 2, 2, stations))
    for time in range(2, steps):
        series[time] += (first * series[time - 1] + second * series[time - 2]).sum(axis=1)
    return np.ascontiguousarray(40 + 9 * series.T)


def statistics(steps: int, small: bool) -> Case:
    series, terms = coupled_series(40 if small else 10_000, steps), np.ones((1, steps))
    series[::7, 0, 50:53] = np.nan

    def run(device: Device) -> dict[str, np.ndarray]:
        roots = unit_roots(device, series.reshape(-1, steps), terms)
        found = dynamics(device, series, terms, "aic", 24)
        return {"adf": roots.statistic, "adf_lag": roots.lag, **found._asdict()}

    return run


def medoids(small: bool) -> Case:
    random, count = np.random.default_rng(0), 200 if small else 10_000
    points = 2 * random.standard_normal((4, 8))[random.integers(0, 4, count)]
    points += random.standard_normal(points.shape)
    starts = [random_starts(count, clusters, 32, seed=0) for clusters in range(2, 11)]

    def run(device: Device) -> dict[str, np.ndarray]:
        found = [fuzzy_medoids(device, points, own, 1.5) for own in starts]
        return {
            "medoids": np.concatenate([own.medoids for own in found]),
            "xie_beni": np.array([own.xie_beni for own in found]),
        }

    return run


def closing(small: bool) -> Case:
    random = np.random.default_rng(0)
    count, days, fitted = (100, 300, 200) if small else (10_000, 1461, 1096)
    values = random.standard_normal((count // 20, days))[random.integers(0, count // 20, count)]
    values += random.uniform(0.3, 1.5, (count, 1)) * random.standard_normal(values.shape)
    values[random.random(values.shape) < 0.05] = np.nan
    known, everyone = np.nan_to_num(values[:, :fitted]), np.arange(count)
    one_group = np.zeros((count, 1), int)
    rules = Rules(np.ones(count), np.full(count, 0.8), one_group, np.array([count // 3]))

    def run(device: Device) -> dict[str, np.ndarray]:
        anomalies = device.put(known)
        donors = most_alike(device, anomalies, 32)
        fit = regress(device, anomalies, everyone, donors)
        closed = closing_order(device, fit, everyone, rules)
        rebuilt = device.get(predict(device, fit, values[:, fitted:]))
        return {
            "donors": donors,
            "error": device.get(fit.error),
            "closed": np.sort(closed),
            "spread": rebuilt.std(axis=1),
        }

    return run


CASES: dict[str, Callable[[bool], Case]] = {
    "var-weekly": partial(statistics, 210),
    "var-daily": partial(statistics, 1461),
    "medoids": medoids,
    "closing": closing,
}
