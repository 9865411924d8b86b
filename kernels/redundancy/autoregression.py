"""Unit roots, lag choice, cointegration, Granger causality and VARs, for all stations at once.

`series` is (S, K, T) with NaN for missing, and `terms` (D, T) starts with the constant. Results
are host arrays with a leading axis of stations, NaN where `status` is not `FITTED`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from airweft.kernels.device import Device
from airweft.kernels.redundancy.lagged import ROWS_PER_PARAMETER, Column, Panel

FITTED, TOO_SHORT, SINGULAR = 0, 1, 2
CRITERIA = ("aic", "sic", "hq")

_CPU_VALUES = 2**19  # in one chunk of stations, so that its work arrays stay in cache
R = TypeVar("R", bound=tuple)


class UnitRoots(NamedTuple):
    statistic: np.ndarray
    lag: np.ndarray
    rows: np.ndarray
    status: np.ndarray


class Dynamics(NamedTuple):
    """`trace` and `max_eigen` are (S, rank); `granger_f` is (S, cause, effect)."""

    lag: np.ndarray
    longest_lag: np.ndarray
    rows: np.ndarray
    trace: np.ndarray
    max_eigen: np.ndarray
    granger_f: np.ndarray
    intercept: np.ndarray  # (S, effect)
    coefficients: np.ndarray  # (S, effect, cause, lag), zero past the station's own lag
    status: np.ndarray


class Autoregression(NamedTuple):
    intercept: np.ndarray
    coefficients: np.ndarray
    status: np.ndarray


def usual_lag_limit(rows: Any) -> Any:
    """Schwert's rule."""
    return np.ceil(12 * (rows / 100) ** 0.25).astype(int)


def unit_roots(device: Device, series: np.ndarray, terms: np.ndarray) -> UnitRoots:
    """The ADF t of γ in Δyₜ = terms + γyₜ₋₁ + Σδᵢ Δyₜ₋ᵢ, for `series` (S, T); lags by AIC."""
    most = int(usual_lag_limit(series.shape[1]))

    def test(panel: Panel) -> UnitRoots:
        longest = panel.longest_lag(usual_lag_limit(panel.usable[:, 0]), extra=1)
        reach = np.maximum(longest, 0)
        level, change = Column(0, 1), Column(0, 0, change=True)
        changes = [Column(0, lag, lag, True) for lag in range(1, reach.max() + 1)]
        search = panel.factor([level, *changes, change], reach, extra=1)
        response = device.get(search.lower[:, -1, len(terms) + 1 :])
        residual = (response[:, ::-1] ** 2).cumsum(axis=1)[:, ::-1]
        lags = np.arange(residual.shape[1])
        aic = search.rows[:, None] * np.log(residual) + 2 * lags
        lag = np.where(lags <= reach[:, None], aic, np.inf).argmin(axis=1)

        fit = panel.factor([*changes[: lag.max()], level, change], lag, extra=1)
        explained, unexplained = device.get(fit.lower[:, -1, -2:]).T
        freedom = np.maximum(fit.rows - len(terms) - 1 - lag, 1)
        status = _status(longest < 0, search.singular | fit.singular)
        statistic = _blank(explained / unexplained * np.sqrt(freedom), status)
        return UnitRoots(statistic, lag, fit.rows, status)

    return _in_chunks(device, test, series[:, None], terms, most)


def dynamics(
    device: Device, series: np.ndarray, terms: np.ndarray, criterion: str, most_lags: int
) -> Dynamics:
    """Each station's VAR yₜ = terms + Σ Aᵢyₜ₋ᵢ at the lag that `criterion` picks, and its tests."""

    def analyse(panel: Panel) -> Dynamics:
        longest = panel.longest_lag(np.minimum(usual_lag_limit(panel.usable[:, 0]), most_lags))
        lag, singular = _choose_lag(panel, np.maximum(longest, 1), criterion)
        max_eigen = _johansen(panel, lag)
        granger = np.empty((panel.stations, panel.width, panel.width))
        for cause in range(panel.width):
            fit = panel.factor(_columns(panel, lag.max(), last=cause), lag)
            squares = device.get(fit.lower[:, -panel.width :, -panel.width - lag.max() :]) ** 2
            gain, residual = (part.sum(axis=2) for part in np.split(squares, [lag.max()], axis=2))
            freedom = fit.rows - len(terms) - panel.width * lag
            granger[:, cause] = gain / residual * (freedom / lag)[:, None]
            singular |= fit.singular
        intercept, coefficients = _coefficients(panel, panel.solve(fit), most_lags)
        status = _status(longest < 1, singular)
        trace = max_eigen[:, ::-1].cumsum(axis=1)[:, ::-1]
        found = [
            _blank(own, status) for own in (trace, max_eigen, granger, intercept, coefficients)
        ]
        return Dynamics._make([lag, longest, fit.rows, *found, status])

    return _in_chunks(device, analyse, series, terms, most_lags)


def autoregression(
    device: Device,
    series: np.ndarray,
    terms: np.ndarray,
    lag: int,
    weights: np.ndarray | None = None,
) -> Autoregression:
    """(S, effect, cause, lag) coefficients at one `lag`, by least squares with row `weights`."""

    def estimate(panel: Panel) -> Autoregression:
        columns = _columns(panel, lag, last=panel.width - 1)
        fit = panel.factor(columns, np.full(panel.stations, lag), weights=weights)
        short = panel.usable[:, lag] < ROWS_PER_PARAMETER * (len(terms) + panel.width * lag)
        status = _status(short, fit.singular)
        intercept, coefficients = _coefficients(panel, panel.solve(fit), lag)
        return Autoregression(_blank(intercept, status), _blank(coefficients, status), status)

    return _in_chunks(device, estimate, series, terms, lag)


def _choose_lag(panel: Panel, longest: np.ndarray, criterion: str) -> tuple[np.ndarray, np.ndarray]:
    """The p ≥ 1 that minimises ln|Σ̂| + κpK²/T, on the rows that the longest lag leaves."""
    xp, width, most = panel.device.xp, panel.width, int(longest.max())
    order = [*range(1, most + 1), 0]
    search = panel.factor([Column(k, lag, lag) for lag in order for k in range(width)], longest)
    # Block p is what lag p + 1 explains, and the last is what no lag does.
    blocks = search.lower[:, -width:, len(panel.terms) + width :]
    blocks = blocks.reshape(panel.stations, width, most, width)
    products = sum(blocks[:, :, None, :, k] * blocks[:, None, :, :, k] for k in range(width))
    residual = xp.cumsum(xp.moveaxis(products, 3, 1)[:, ::-1], axis=1)[:, ::-1]
    volume = panel.device.get(xp.linalg.slogdet(xp.ascontiguousarray(residual))[1])
    rows, lags = np.maximum(search.rows, 3)[:, None], np.arange(1, most + 1)
    penalty = {"aic": 2, "sic": np.log(rows), "hq": 2 * np.log(np.log(rows))}[criterion]
    score = volume + penalty * lags * width**2 / rows
    return np.where(lags <= longest[:, None], score, np.inf).argmin(axis=1) + 1, search.singular


def _johansen(panel: Panel, lag: np.ndarray) -> np.ndarray:
    """(S, K): −T ln(1 − λ), λ the squared canonical correlations of Δyₜ and yₜ₋₁, largest first.

    The terms and lag − 1 lagged differences are taken out of both.
    """
    every = range(panel.width)
    columns = [Column(k, back, back + 1, True) for back in range(1, lag.max()) for k in every]
    columns += [Column(k, 1) for k in every] + [Column(k, 0, change=True) for k in every]
    fit = panel.factor(columns, lag)
    tail = panel.device.get(fit.lower[:, -panel.width :, -2 * panel.width :])
    explained, unexplained = np.split(tail, 2, axis=2)
    odds = np.linalg.svd(np.linalg.solve(unexplained, explained), compute_uv=False) ** 2
    return fit.rows[:, None] * np.log1p(odds)  # the odds are λ/(1 − λ)


def _columns(panel: Panel, most: int, last: int) -> list[Column]:
    """Each series' lags, with those of series `last` at the end, and then the responses."""
    causes = sorted(range(panel.width), key=lambda series: series == last)
    lagged = [Column(k, lag, lag) for k in causes for lag in range(1, most + 1)]
    return lagged + [Column(k, 0) for k in range(panel.width)]


def _coefficients(panel: Panel, solution: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    slopes = solution[:, :, len(panel.terms) :].reshape(*solution.shape[:2], panel.width, -1)
    means = panel.device.get(panel.means)
    intercept = solution[:, :, 0] + means - np.einsum("secl,sc->se", slopes, means)
    return intercept, np.pad(slopes, [(0, 0)] * 3 + [(0, most - slopes.shape[3])])


def _status(short: np.ndarray, singular: np.ndarray) -> np.ndarray:
    return np.where(short, TOO_SHORT, np.where(singular, SINGULAR, FITTED))


def _blank(values: np.ndarray, status: np.ndarray) -> np.ndarray:
    return np.where(status == FITTED, values.T, np.nan).T


def _in_chunks(
    device: Device, work: Callable[[Panel], R], series: np.ndarray, terms: np.ndarray, lags: int
) -> R:
    _, width, length = series.shape
    values = width * length + (len(terms) + width * (lags + 2)) ** 2
    size = max(32, device.memory // (64 * values) if device.is_gpu else _CPU_VALUES // values)
    share = device.serial()
    parts = device.map(
        lambda start: work(Panel(share, series[start : start + size], terms, lags)),
        range(0, len(series), size),
    )
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
