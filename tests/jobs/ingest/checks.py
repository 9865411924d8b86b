import numpy as np


def values(network, name, station=None):
    """One station's series as a list, with None for missing."""
    series = network[name]
    if "station" in series.dims:
        series = series.sel(station=station) if station else series.squeeze("station")
    return [None if np.isnan(value) else round(value, 4) for value in series.values.tolist()]


def times(network):
    return network.indexes["time"].strftime("%Y-%m-%d %H:%M").tolist()
