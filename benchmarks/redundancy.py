"""Time the redundancy study on simulated networks: `python -m benchmarks.redundancy`.

The peer is a statsmodels loop, one process a core, timed on a sample of the stations and scaled.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from statsmodels.tsa.api import VAR
from statsmodels.tsa.stattools import adfuller, grangercausalitytests
from statsmodels.tsa.vector_ar.vecm import coint_johansen
from threadpoolctl import threadpool_limits

from airweft.jobs.network.dataset import write_network
from airweft.jobs.network.national import simulate_nation
from airweft.jobs.redundancy.screening import screen
from airweft.kernels.device import cores, resolve
from airweft.kernels.redundancy.autoregression import usual_lag_limit
from airweft.kernels.redundancy.medoids import fuzzy_medoids, random_starts
from benchmarks.gpu_redundancy import coupled_series
from benchmarks.timing import timed

SIZES, SAMPLE_PER_CORE = (1000, 10_000), 16


def peer(sample: np.ndarray) -> list[list[float]]:
    """Each station's two ADF statistics and its Granger p-value, among the other tests."""
    found = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for series in sample:
            roots, model = [adfuller(own)[0] for own in series], VAR(series.T)
            scores = model.select_order(int(usual_lag_limit(series.shape[1]))).ics["aic"]
            lag = 1 + int(np.argmin(scores[1:]))
            coint_johansen(series.T, 0, lag - 1)
            model.fit(lag)
            tests = [grangercausalitytests(own.T, [lag]) for own in (series[::-1], series)]
            found.append([*roots, tests[0][lag][0]["ssr_ftest"][1]])
    return found


def median(work: Callable[[], Any]) -> tuple[float, Any]:
    work()
    runs = [timed(work) for _ in range(3)]
    return statistics.median(seconds for seconds, _ in runs), runs[0][1]


def per_station() -> None:
    device = resolve("cpu")
    print("| Statistics | Stations | airweft, s | statsmodels, s | Ratio | Largest difference |")
    print("|---" * 6 + "|")
    with multiprocessing.get_context("spawn").Pool(cores()) as pool:
        for name, steps in (("weekly", 210), ("daily", 1461)):
            series, count = coupled_series(max(SIZES), steps), SAMPLE_PER_CORE * cores()
            slow, expected = median(partial(pool.map, peer, np.split(series[:count], cores())))
            for size in SIZES:
                terms = np.ones((1, steps))
                fast, found = median(partial(screen, device, series[:size], terms, paper=False))
                ours = np.column_stack([found.adf, found.granger_p])[:count]
                gap, scaled = abs(ours - np.concatenate(expected)[:size]).max(), slow * size / count
                times = f"{fast:.3g} | {scaled:.0f} | {scaled / fast:.0f}×"
                print(f"| {name} | {size:,} | {times} | {gap:.0e} |")


def whole_command(size: int, folder: Path) -> tuple[float, float]:
    """Seconds, and the peak resident gigabytes."""
    command = [sys.executable, "-c", "import airweft.cli, sys; sys.exit(airweft.cli.main())"]
    command += ["redundancy", str(folder / f"{size}.zarr"), "--pollutants", "PM10,SO2", "--quiet"]
    command += ["--device", "cpu", "--out", str(folder / str(size))]
    silent = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    child = os.posix_spawn(sys.executable, command, os.environ, file_actions=silent)
    seconds, (_, status, usage) = timed(lambda: os.wait4(child, 0))
    if status:
        raise SystemExit("The command failed.")
    return seconds, usage.ru_maxrss * 1024 / 1e9


def write_nation(size: int, folder: Path) -> None:
    network = simulate_nation(stations=size, days=1461, twins=size // 10)
    write_network(network, folder / f"{size}.zarr")


def scaling() -> None:
    device, random = resolve("cpu"), np.random.default_rng(0)

    def cluster(points: np.ndarray) -> None:
        for clusters in range(2, 11):
            fuzzy_medoids(device, points, random_starts(len(points), clusters, 64, 0), 1.5)

    print("| Stations | Clustering, s | Whole command, s | Peak memory, GB |\n" + "|---" * 4 + "|")
    # Simulated in another process, as a child starts from its parent's peak memory.
    with (
        tempfile.TemporaryDirectory() as name,
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        for size in SIZES:
            points = random.standard_normal((size, 4)) + 3 * random.integers(0, 3, (size, 1))
            with threadpool_limits(1, "blas"):
                clustering, _ = median(partial(cluster, points))
            pool.apply(write_nation, (size, Path(name)))
            seconds, peak = whole_command(size, Path(name))
            print(
                f"| {size:,} | {clustering:.3g} | {seconds:.3g} | {peak:.2f} |\n",
                end="",
                flush=True,
            )


if __name__ == "__main__":
    parts = {"scaling": scaling, "statistics": per_station}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for part in [only] if only else parts:
        print(f"\nSimulated data, {cores()} cores.\n")
        parts[part]()
