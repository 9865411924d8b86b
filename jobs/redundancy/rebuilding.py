"""Rebuilding closed monitors from kept ones on days that the fit never saw, and scoring that."""

from typing import NamedTuple

import numpy as np

from airweft.jobs.redundancy.monitors import Monitors
from airweft.jobs.redundancy.screening import harmonics
from airweft.kernels.device import Device
from airweft.kernels.redundancy.rebuild import Regressions, most_alike, predict, regress

DONORS, CANDIDATES = 32, 96
_LEAST_DAYS = 14
_CLIP = 4  # standard deviations; in the fit only, so that one faulty day cannot set a slope
_LEAST_SEASON = 0.05  # the harmonics' least eigenvalue for each day; a whole year gives 0.5
_BLOCK = 128


class Errors(NamedTuple):
    """Sums for each monitor: over the steps that it measured, and the last three over days."""

    steps: np.ndarray
    observed: np.ndarray
    error: np.ndarray
    squared: np.ndarray
    naive_squared: np.ndarray
    exceedances: np.ndarray
    missed: np.ndarray
    false_alarms: np.ndarray

    def scores(self) -> dict[str, np.ndarray]:
        steps = np.where(self.naive_squared > 0, self.steps, np.nan)
        rmse, naive = np.sqrt(self.squared / steps), np.sqrt(self.naive_squared / steps)
        return {
            "skill": 1 - rmse / naive,
            "rmse": rmse,
            "climatology_rmse": naive,
            "bias": self.error / steps,
            "mean": self.observed / steps,
            **{name: getattr(self, name) for name in ("steps", *self._fields[-3:])},
        }


class Rebuilder:
    """Fitted on the days before the held-out period that are not in `scored`.

    It works on anomalies of the square root, which tames spikes and allows zeros and negatives.
    """

    def __init__(self, device: Device, data: Monitors, scored: slice) -> None:
        self._data, self._scored = data, scored
        basis, count = harmonics(np.arange(len(data.dates))), len(data.days)
        fitted = np.delete(np.arange(len(data.dates)), scored)
        fitted = fitted[fitted < data.held_out]
        self._basis = basis[:, scored]
        self._seasons, self._spread = np.empty((2, count, len(basis))), np.empty((count, 1))
        known, anomalies = np.empty((count, len(fitted))), np.empty((count, self._basis.shape[1]))

        def prepare(part: slice) -> None:
            days, roots = data.days[part], _root(data.days[part])
            self._seasons[:, part] = _seasons(days[:, fitted], basis[:, fitted])
            roots -= self._seasons[1, part] @ basis
            own = np.nan_to_num(roots[:, fitted])
            valid = np.isfinite(roots[:, fitted]).sum(axis=1, keepdims=True)
            spread = np.sqrt((own**2).sum(axis=1, keepdims=True) / np.maximum(valid, 1))
            varies = spread > 1e-8 * abs(self._seasons[1, part, :1])
            self._spread[part] = spread = np.where(varies & (valid >= _LEAST_DAYS), spread, np.nan)
            known[part] = np.nan_to_num(np.clip(own / spread, -_CLIP, _CLIP))
            anomalies[part] = roots[:, scored] / spread

        device.map(prepare, (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)))
        self._known, self._anomalies = device.put(known), device.put(anomalies)
        self.usable = np.isfinite(self._spread[:, 0])
        self._candidates = self._find_candidates(device)

    def _find_candidates(self, device: Device) -> np.ndarray:
        """The station's other monitors, and then the most alike of the same pollutant."""
        size, count = len(self._data.stations), len(self._known)
        others = (np.arange(count)[:, None] + np.arange(size, count, size)) % count
        alike = []
        for first in range(0, count, size):
            found = most_alike(device, self._known[first : first + size], CANDIDATES)
            alike.append(np.where(found < 0, -1, found + first))
        return np.hstack([others, np.vstack(alike)])

    def donors(self, targets: np.ndarray, closed: np.ndarray) -> np.ndarray:
        """Each target's first candidates among the monitors that stay."""
        available = np.append(self.usable, False)
        available[closed] = False
        candidates = np.where(available[self._candidates[targets]], self._candidates[targets], -1)
        first = np.argsort(candidates < 0, axis=1, kind="stable")[:, :DONORS]
        return np.take_along_axis(candidates, first, axis=1)

    def regressions(
        self, device: Device, targets: np.ndarray, weeks: np.ndarray | None = None
    ) -> Regressions:
        """With every monitor open, and each week counted `weeks` times."""
        known = self._known
        if weeks is not None:
            weights = np.repeat(weeks, 7)
            known = known.take(device.put(np.flatnonzero(weights)), axis=1)
            known *= device.put(np.sqrt(weights[weights > 0]))
        return regress(device, known, targets, self.donors(targets, targets[:0]))

    def anomalies(self, device: Device, monitors: np.ndarray) -> np.ndarray:
        return device.get(self._known[device.put(monitors)])

    def errors(self, device: Device, targets: np.ndarray, donors: np.ndarray) -> Errors:
        if not len(targets):
            return Errors(*np.zeros((len(Errors._fields), 0)))
        data, spread = self._data, self._spread[targets]
        fit = regress(device, self._known, targets, donors)
        naive, roots = self._seasons[:, targets] @ self._basis
        roots += spread * device.get(predict(device, fit, self._anomalies))
        # The mean of a square is the square of the mean plus the variance that is left.
        rebuilt = roots * abs(roots) + spread**2 * device.get(fit.error)[:, None]
        observed = np.where(np.isnan(rebuilt), np.nan, data.days[targets, self._scored])
        level, error, naive_error = map(
            data.at_step, (observed, rebuilt - observed, naive - observed)
        )
        limit = np.array([law.values.get("day", np.nan) for law in data.laws])[
            data.kinds[targets], None
        ]
        over, alarm = observed > limit, rebuilt > limit
        terms = (np.isfinite(level), level, error, error**2, naive_error**2)
        counts = (over, over & ~alarm, alarm & (observed <= limit))
        return Errors(*(np.nansum(own, axis=1) for own in (*terms, *counts)))

    def closing(self, device: Device, closed: np.ndarray) -> Errors:
        """The errors of `closed`, each rebuilt from monitors that are not."""
        return self.errors(device, closed, self.donors(closed, closed))


def _root(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.sqrt(abs(values)), values)


def _seasons(days: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """(2, n, 5): the harmonics of values and of roots; the mean alone if a season is unseen."""
    valid, size = np.isfinite(days), len(basis)
    gram = (valid.astype(float) @ (basis[:, None] * basis).reshape(size**2, -1).T).reshape(
        -1, size, size
    )
    seen = np.linalg.eigvalsh(gram)[:, 0] > _LEAST_SEASON * gram[:, 0, 0]
    gram[~seen] = np.eye(size) * np.maximum(gram[~seen, :1, :1], 1)
    values = np.nan_to_num(days)
    sums = np.stack([values, _root(values)]) @ basis.T
    sums[:, ~seen, 1:] = 0
    return np.linalg.solve(gram, sums[..., None])[..., 0]
