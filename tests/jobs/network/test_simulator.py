import numpy as np
import xarray as xr

from airweft.jobs.network.dataset import open_network
from airweft.jobs.network.simulator import simulate


def test_it_is_a_seeded_network_that_says_it_is_simulated():
    network = open_network(simulate(days=10, stations=11))
    assert network.attrs["simulated"]
    assert dict(network.sizes) == {"time": 240, "station": 11}
    assert all("units" in series.attrs for series in network.values())
    xr.testing.assert_identical(simulate(days=10), simulate(days=10))
    assert not simulate(days=10).equals(simulate(days=10, seed=1))


def test_gaps_hide_values_and_change_none():
    patchy, whole = simulate()["NO2"], simulate(gaps=False)["NO2"]
    assert 0.01 < patchy.isnull().mean() < 0.1
    xr.testing.assert_equal(patchy.fillna(whole), whole)


def test_the_plume_arrives_downwind_an_hour_later():
    network = simulate(gaps=False)
    sulphur = network["SO2"].sel(station="Harbour").to_numpy()  # 80° from the port
    downwind = abs(network["wd"].to_numpy() - 260) < 25
    assert sulphur[1:][downwind[:-1]].mean() > 4 * np.median(sulphur[1:][~downwind[:-1]])
    turns = np.diff(downwind.astype(float))
    responses = [np.corrcoef(turns[:-3], np.diff(sulphur)[lag : lag - 3])[0, 1] for lag in range(3)]
    assert np.argmax(responses) == 1
