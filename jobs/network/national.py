"""A simulated national network, with planted clusters and planted twins.

Each station's PM10 and SO2 follow a daily VAR(1) with shocks of its own, so no station tells
anything about another. The exception is a twin, which repeats a neighbour with a little noise.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr

# Each cluster's SO2: its response to yesterday's PM10, and its own memory. The last has no link.
_CLUSTERS = np.array([(0.6, 0.1), (0.3, 0.7), (-0.5, 0.4), (0.0, 0.4)])
_PM10_MEMORY, _TWIN_NOISE = 0.5, 0.1
_LEVELS = {"PM10": 18, "SO2": 8}


def simulate_nation(
    *, stations: int = 60, days: int = 1092, twins: int = 6, gaps: bool = True, seed: int = 0
) -> xr.Dataset:
    """A daily network. `true_cluster` is −1 where PM10 does not drive SO2; `twin_of` is a name."""
    random = np.random.default_rng(seed)
    original = np.concatenate([np.arange(stations - twins), np.arange(twins)])
    is_twin, clusters = original != np.arange(stations), original % len(_CLUSTERS)
    response, memory = _CLUSTERS[clusters].T
    states = random.standard_normal((days, 2, stations))
    for yesterday, today in pairwise(states):
        today += [_PM10_MEMORY * yesterday[0], response * yesterday[0] + memory * yesterday[1]]
    noise = _TWIN_NOISE * random.standard_normal((days, 2, twins))
    states[..., is_twin] = states[..., :twins] + noise
    winter = np.cos(2 * np.pi * np.arange(days) / 365.25)[:, None]

    variables = {}
    for (name, level), state in zip(_LEVELS.items(), states.swapaxes(0, 1), strict=True):
        values = level * random.uniform(0.8, 1.1, stations) * (1 + 0.15 * winter + 0.15 * state)
        outages = np.repeat(random.random((days // 10 + 1, stations)) < 0.02, 10, axis=0)[:days]
        values[gaps & outages] = np.nan
        variables[name] = (("time", "station"), values, {"units": "µg/m³"})
    names = np.array([f"Station {number + 1}" for number in range(stations)], object)
    latitude, longitude = random.uniform((36, 26), (42, 45), (stations, 2))[original].T
    coordinates = {
        "time": pd.date_range("2018-01-01", periods=days),
        "station": names,
        "latitude": ("station", latitude + 0.01 * is_twin),
        "longitude": ("station", longitude),
        "true_cluster": ("station", np.where(response == 0, -1, clusters)),
        "twin_of": ("station", np.where(is_twin, names[original], "")),
    }
    attributes = {"title": "Simulated national network", "simulated": 1, "seed": seed}
    return xr.Dataset(variables, coordinates, attributes)
