import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.tsa.api import VAR
from statsmodels.tsa.stattools import adfuller, grangercausalitytests
from statsmodels.tsa.vector_ar.vecm import coint_johansen

from airweft.kernels.redundancy.autoregression import (
    FITTED,
    SINGULAR,
    TOO_SHORT,
    autoregression,
    dynamics,
    unit_roots,
)

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture(scope="module")
def size(rows):
    """Stations and steps."""
    return (2, 50) if rows < 100 else (12, 260)


def coupled(stations, steps, width=2, seed=0):
    random = np.random.default_rng(seed)
    series = random.standard_normal((stations, width, steps))
    first, second = random.uniform(-0.5, 0.7, (2, stations, width, width)) / width
    for time in range(2, steps):
        series[..., time] += np.einsum("sij,sj->si", first, series[..., time - 1])
        series[..., time] += np.einsum("sij,sj->si", second, series[..., time - 2])
    return 40 + 9 * series


def constant(series):
    return np.ones((1, series.shape[-1]))


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


def test_unit_roots_match_statsmodels_at_unequal_lengths(device, size):
    series = coupled(*size)[:, 0]
    series[::2] = (series[::2] - 40).cumsum(axis=1)
    series[1, :9] = series[1, -5:] = np.nan
    found = unit_roots(device, series, constant(series))
    for station, own in enumerate(series):
        own = own[~np.isnan(own)]
        schwert = int(np.ceil(12 * (len(own) / 100) ** 0.25))
        expected = adfuller(own, min(schwert, (len(own) - 7) // 4))
        close(found.statistic[station], expected[0])
        assert (found.lag[station], found.rows[station]) == (expected[2], expected[3])


@pytest.mark.parametrize(("criterion", "width"), [("aic", 2), ("sic", 3), ("hq", 2)])
def test_dynamics_match_statsmodels(device, size, criterion, width):
    series = coupled(*size, width)
    series[1, 0, :7] = np.nan
    found = dynamics(device, series, constant(series), criterion, 2 if size[0] == 2 else 12)
    for station, own in enumerate(series):
        own, lag = own.T[~np.isnan(own[0])], found.lag[station]
        scores = VAR(own).select_order(found.longest_lag[station]).ics
        assert lag == 1 + np.argmin(scores[{"sic": "bic", "hq": "hqic"}.get(criterion, "aic")][1:])
        fit = VAR(own).fit(lag)
        close(found.coefficients[station, ..., :lag], fit.coefs.transpose(1, 2, 0))
        assert not found.coefficients[station, ..., lag:].any()
        close(found.intercept[station], fit.intercept)
        close(found.granger_f[station, 0, 1], fit.test_causality(1, 0).test_statistic)
        if width == 2:
            test = grangercausalitytests(own, [lag])[lag][0]["ssr_ftest"]
            close(found.granger_f[station, 1, 0], test[0])
        if lag > 1:  # statsmodels is wrong without lagged differences
            johansen = coint_johansen(own, 0, lag - 1)
            close(found.trace[station], johansen.lr1)
            close(found.max_eigen[station], johansen.lr2)


@pytest.mark.parametrize(
    ("lag", "ranks", "expected"),
    [(1, [1], [25.017]), (2, [0, 1, 2, 3], [48.804, 17.29, 7.145, 0.556])],
)
def test_johansen_gives_the_danish_values(device, lag, ranks, expected):
    money = sm.datasets.danish_data.load_pandas().data[["lrm", "lry", "ibo", "ide"]]
    series = money.to_numpy().T[None]
    found = dynamics(device, series, constant(series), "aic", lag)
    assert found.lag[0] == lag
    np.testing.assert_allclose(found.trace[0, ranks], expected, atol=6e-4)


def test_gaps_seasons_and_weights_match_least_squares_on_whole_windows(device, size):
    series, random = coupled(*size), np.random.default_rng(1)
    series[random.random(series.shape) < 0.015] = np.nan
    angle = 2 * np.pi * np.arange(size[1]) / 26
    terms = np.array([angle**0, np.sin(angle), np.cos(angle)])
    weights = random.integers(0, 4, size[1])
    weighted = autoregression(device, series, terms, 2, weights).coefficients
    found = dynamics(device, series, terms, "aic", 1)

    def regression(own, lag, causes, weights):
        lagged = [np.roll(own[k], back) for k in causes for back in range(1, lag + 1)]
        windows = [np.roll(own, back, axis=1) for back in range(lag + 1)]
        whole = ~np.isnan(windows).any(axis=(0, 1)) & (np.arange(size[1]) >= lag)
        return sm.WLS(own[1, whole], np.array([*terms, *lagged]).T[whole], weights[whole]).fit()

    for station, own in enumerate(series):
        close(weighted[station, 1].ravel(), regression(own, 2, [0, 1], weights).params[3:])
        full, restricted = (regression(own, 1, causes, terms[0]) for causes in ([0, 1], [1]))
        close(found.granger_f[station, 0, 1], full.compare_f_test(restricted)[0])


def test_bad_stations_leave_the_batch_alone(device, size):
    series = coupled(5, size[1])
    alone = dynamics(device, series[4:], constant(series), "aic", 2)
    series[0, 0] = 7.1
    series[1, 1] = 3 * series[1, 0] + 1
    series[2, :, 8:] = np.nan
    series[3] = np.nan
    found = dynamics(device, series, constant(series), "aic", 2)
    assert found.status.tolist() == [SINGULAR, SINGULAR, TOO_SHORT, TOO_SHORT, FITTED]
    assert np.isnan(found.granger_f[:4]).all()
    close(found.granger_f[4], alone.granger_f[0])
