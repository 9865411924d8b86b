"""Fuzzy k-medoids on the VAR coefficients of the stations that pass the screening."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from airweft.hpc.study import Arrays
from airweft.jobs.redundancy import screening
from airweft.jobs.redundancy.config import RedundancyOptions
from airweft.jobs.redundancy.monitors import Monitors
from airweft.kernels.device import Device
from airweft.kernels.redundancy.autoregression import autoregression
from airweft.kernels.redundancy.medoids import Partition, fuzzy_medoids, random_starts

TOO_FEW, MEDOID = "too few to cluster", "medoid"
_STATIONS_PER_CLUSTER = 3  # Xie–Beni falls to zero as clusters shrink to single stations


def cost_reduction(stations: int, kept: int, clusters: int, pollutants: int = 2) -> float:
    """PDR-MC in percent: `kept` stations keep every monitor, each medoid one, and the rest none."""
    return 100 * (pollutants * (stations - kept) - clusters) / max(pollutants * stations, 1)


class Analysis:
    """The screening and clustering of the days before `end`."""

    def __init__(
        self, device: Device, data: Monitors, options: RedundancyOptions, *, paper: bool, end: int
    ) -> None:
        self._options, self._paper, self._step_days = options, paper, data.step_days
        series = data.series(end)
        self._terms = screening.seasonal_terms(series.shape[2], data.step_days, paper)
        self.tests = screening.screen(
            device,
            series,
            self._terms,
            paper=paper,
            criterion=options.criterion,
            max_lag=options.max_lag,
            lacking=~data.exists.reshape(len(data.pollutants), -1).all(axis=0),
        )
        self.reason, self.weeks = self.tests.reason.copy(), end // 7
        self.members = np.flatnonzero(self.reason == screening.PASSED)
        self._series, self._lags = series[self.members], self.tests.dynamics.lag[self.members]
        self.cluster, self.membership = np.full(len(series), -1), np.full(len(series), np.nan)
        self.medoids, self.xie_beni, self.common_lag = np.empty(0, int), np.empty(0), 0
        if len(self.members):
            self._cluster(device)

    def _cluster(self, device: Device) -> None:
        if not self._paper:
            self.common_lag = int(np.median(self._lags))
            self._lags = np.full_like(self._lags, self.common_lag)
        points = self._points(device, None)
        fitted = np.isfinite(points).all(axis=1)
        self.reason[self.members[~fitted]] = screening.SHORT
        self.members, self._series, self._lags = (
            own[fitted] for own in (self.members, self._series, self._lags)
        )
        most = min(self._options.max_clusters, len(self.members) // _STATIONS_PER_CLUSTER)
        if most < 2:
            self.reason[self.members] = TOO_FEW
            return
        seed = self._options.seed
        found = [self._partition(device, points[fitted], c, seed) for c in range(2, most + 1)]
        self.xie_beni = np.array([own.xie_beni for own in found])
        best = found[self.xie_beni.argmin()]
        self.medoids = self.members[best.medoids]
        self.reason[self.medoids] = MEDOID
        self.cluster[self.members] = best.memberships.argmax(axis=0)
        self.membership[self.members] = best.memberships.max(axis=0)

    def _points(self, device: Device, weights: np.ndarray | None) -> np.ndarray:
        """The equations of all pollutants but the first, each block of lags padded by itself."""
        count, width, _ = self._series.shape
        slopes, intercepts = (
            np.zeros((count, width, width, self._lags.max())),
            np.empty((count, width)),
        )
        for lag in np.unique(self._lags).tolist():
            own = self._lags == lag
            fit = autoregression(device, self._series[own], self._terms, lag, weights)
            slopes[own, ..., :lag], intercepts[own] = fit.coefficients, fit.intercept
        if self._paper:
            return np.hstack([intercepts[:, 1:], slopes[:, 1:].reshape(count, -1)])
        spread = np.nanstd(self._series, axis=2)
        slopes *= spread[:, None, :, None] / spread[:, :, None, None]
        return slopes[:, 1:].reshape(count, -1)

    def _partition(self, device: Device, points: np.ndarray, clusters: int, seed: int) -> Partition:
        starts = random_starts(len(points), clusters, self._options.starts, seed)
        return fuzzy_medoids(device, points, starts, self._options.fuzziness)

    def agrees(self, device: Device, weeks: np.ndarray, seed: int) -> np.ndarray:
        """Whether each station keeps its cluster when each week counts `weeks` times."""
        same, clusters = np.zeros(len(self.cluster), bool), len(self.medoids)
        if not clusters:
            return same
        points = self._points(device, np.repeat(weeks, 7 // self._step_days))
        fitted = np.isfinite(points).all(axis=1)
        if fitted.sum() >= clusters:
            new = self._partition(device, points[fitted], clusters, seed).memberships.argmax(axis=0)
            old = self.cluster[self.members[fitted]]
            overlap = np.bincount(old * clusters + new, minlength=clusters**2).reshape(clusters, -1)
            same[self.members[fitted]] = linear_sum_assignment(-overlap)[1][old] == new
        return same

    def closed(self) -> np.ndarray:
        """The paper's rule: of the clustered stations, only the medoids' first pollutant stays."""
        closed = np.tile(self.cluster >= 0, self._series.shape[1])
        closed[self.medoids] = False
        return np.flatnonzero(closed)

    def to_arrays(self) -> Arrays:
        tests = self.tests._asdict()
        own = ("reason", "cluster", "membership", "medoids", "xie_beni", "common_lag")
        found = (
            tests.pop("dynamics")._asdict() | tests | {name: getattr(self, name) for name in own}
        )
        return {name: np.asarray(value) for name, value in found.items()} | {
            "closed": self.closed()
        }
