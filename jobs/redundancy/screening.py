"""The paper's funnel: order of integration, cointegration, and Granger causality."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtr
from scipy.stats import false_discovery_control
from statsmodels.tsa import adfvalues
from statsmodels.tsa.coint_tables import c_sjt

from airweft.kernels.device import Device
from airweft.kernels.redundancy import autoregression as var

LEVEL = 0.05
YEAR = 365.25
PAPER_LAGS = 12
LACKING, CONSTANT, SHORT, SINGULAR = "lacks a pollutant", "constant", "too short", "singular"
ORDERS, DRIFTING, APART = "orders differ", "not stationary", "not cointegrated"
UNRELATED, PASSED = "no causality", "clustered"
FUNNEL = (LACKING, SHORT, CONSTANT, SINGULAR, ORDERS, DRIFTING, APART, UNRELATED)
_MOST_DIFFERENCES = 2


class Screening(NamedTuple):
    """By station. The first pollutant must predict every other, so `granger_p` is the greatest."""

    reason: np.ndarray
    adf: np.ndarray  # (S, K), of the levels
    adf_p: np.ndarray
    order: np.ndarray  # (S, K): −1 if untested, 3 for more than two differences
    rank: np.ndarray
    granger: np.ndarray  # (S, cause, effect) p-values
    granger_p: np.ndarray
    granger_q: np.ndarray
    dynamics: var.Dynamics


def harmonics(days: np.ndarray) -> np.ndarray:
    """(5, n): the constant, and two harmonics of the year."""
    angle = 2 * np.pi * days / YEAR
    return np.array([angle**0, *(wave(k * angle) for k in (1, 2) for wave in (np.sin, np.cos))])


def seasonal_terms(steps: int, step_days: int, paper: bool) -> np.ndarray:
    days = step_days * np.arange(steps)
    terms = harmonics(days)[: 1 if paper or steps * step_days < 364 else None]
    weekdays = days % 7 == np.arange(6 if step_days == 1 and not paper else 0)[:, None]
    return np.vstack([terms, weekdays])


def screen(
    device: Device,
    series: np.ndarray,
    terms: np.ndarray,
    *,
    paper: bool,
    criterion: str = "aic",
    max_lag: int | None = None,
    lacking: np.ndarray | np.bool | bool = False,
) -> Screening:
    """Test `series` (S, K, T). Each station's reason is the first step that it fails."""
    count, width, steps = series.shape
    adf, order, status = (
        own.reshape(count, width)
        for own in _orders(device, series.reshape(-1, steps), terms, paper)
    )
    most = max_lag or (PAPER_LAGS if paper else int(var.usual_lag_limit(steps)))
    found = var.dynamics(device, series, terms, criterion, most)
    critical = np.array([c_sjt(width - rank, 0)[1] for rank in range(width)])
    rank = np.cumprod(found.trace > critical, axis=1).sum(axis=1)
    freedom = found.rows - len(terms) - width * found.lag
    granger = fdtrc(found.lag[:, None, None], freedom[:, None, None], found.granger_f)
    status, highest = np.column_stack([status, found.status]), order.max(axis=1)
    failures = {
        LACKING: np.broadcast_to(lacking, count),
        SHORT: (status == var.TOO_SHORT).any(axis=1),
        CONSTANT: (np.fmax.reduce(series, axis=2) == np.fmin.reduce(series, axis=2)).any(axis=1),
        SINGULAR: (status == var.SINGULAR).any(axis=1),
        ORDERS: order.min(axis=1) != highest,
        DRIFTING: highest > (_MOST_DIFFERENCES if paper else 1),
        APART: (rank == 0) & (paper | (highest == 1)),
    }
    reason = np.select(list(failures.values()), list(failures), PASSED).astype("U32")
    tested, granger_p = reason == PASSED, granger[:, 0, 1:].max(axis=1)
    granger_q = np.where(tested, granger_p, np.nan)
    if not paper and tested.any():
        granger_q[tested] = false_discovery_control(granger_p[tested])
    reason[granger_q > LEVEL] = UNRELATED
    return Screening(reason, adf, _adf_p(adf), order, rank, granger, granger_p, granger_q, found)


def _orders(
    device: Device, series: np.ndarray, terms: np.ndarray, paper: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The levels' statistic, the differences that make each series stationary, and its status."""
    order, status = np.full(len(series), _MOST_DIFFERENCES + 1), np.zeros(len(series), int)
    left = np.arange(len(series))
    for differences in range(_MOST_DIFFERENCES + 1):
        roots = var.unit_roots(device, series, terms[:, differences:])
        if not differences:
            levels = roots.statistic
        sizes, places = np.unique(np.maximum(roots.rows, 1), return_inverse=True)
        critical = np.array([adfvalues.mackinnoncrit(1, "c", n)[1] for n in sizes])[places]
        # The paper compares absolute values, which passes an explosive series.
        stationary = (-abs(roots.statistic) if paper else roots.statistic) < critical
        failed, status[left] = roots.status != var.FITTED, roots.status
        order[left[stationary]], order[left[failed]] = differences, -1
        left, series = left[~stationary & ~failed], np.diff(series[~stationary & ~failed])
        if not len(left):
            break
    return levels, order, status


def _adf_p(statistic: np.ndarray) -> np.ndarray:
    """statsmodels' `mackinnonp` for many values; one call of it costs as much as a station."""
    within = np.clip(statistic, adfvalues.tau_min_c[0], adfvalues.tau_max_c[0])
    small, large = (
        np.polyval(table[0][::-1], within)
        for table in (adfvalues.tau_c_smallp, adfvalues.tau_c_largep)
    )
    return ndtr(np.where(within <= adfvalues.tau_star_c[0], small, large))
