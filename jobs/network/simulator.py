"""A simulated port city, whose causes are known.

The port is at the origin and the stations stand around it. Ships' exhaust is a Gaussian plume
that leaves with the wind and reaches a station an hour later. Road traffic follows the local
clock and builds up in still air, and a regional background drifts over days.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter

from airweft.jobs.network import wind

_ZONE = "Europe/Madrid"
_PORT = (36.13, -5.43)  # latitude, longitude
_KM_PER_DEGREE = 111.2
_NAMES = ("Harbour", "Old Town", "Ring Road", "Beach", "Hospital", "Hillside", "Airport", "Forest")
# Typical µg/m³ from ships (in the plume, 1 km away), from roads, and from the background.
_SOURCES = {"NO2": (70, 20, 7), "SO2": (45, 0.5, 2.5), "PM10": (18, 8, 17), "PM2.5": (14, 4, 8)}


def simulate(*, days: int = 365, stations: int = 8, seed: int = 0, gaps: bool = True) -> xr.Dataset:
    """An hourly network with NO2, SO2, PM10, PM2.5 and O3, and site-wide weather and tonnage.

    With `gaps`, instruments miss single hours and go down for days. The values that remain are
    those of the same seed without gaps.
    """
    random = np.random.default_rng(seed)
    times = pd.date_range("2023-01-01", periods=24 * days, freq="h")
    clock = times.tz_localize("UTC").tz_convert(_ZONE)
    hour, summer = (
        clock.hour.to_numpy(),
        -np.cos(2 * np.pi * (clock.day_of_year.to_numpy() - 15) / 365),
    )
    sun = np.maximum(np.cos(2 * np.pi * (hour - 14) / 24), 0) * (1 + 0.3 * summer)

    def drift(hours: float, *shape: int) -> np.ndarray:
        """Noise of unit variance that forgets itself in about `hours`."""
        memory = np.exp(-1 / hours)
        shocks = random.standard_normal((len(times), *shape))
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)

    # Easterlies and westerlies take turns, and a sea breeze blows inland by day.
    east, north = 3 * drift(48) + 0.5 * drift(3), 1.2 * drift(12) + 2 * sun - 0.5
    speed, direction = wind.speed_and_direction(east, north)
    temperature = 17 + 6 * summer + 5 * sun + 2 * drift(72)
    tonnage = 400 * np.exp(0.45 * drift(10))

    distance = 1 + 0.8 * np.arange(stations)  # km
    bearing = np.radians(80 + 137.5 * np.arange(stations))
    off_axis = np.angle(np.exp(1j * (np.arctan2(east, north)[:, None] - bearing)))
    plume = np.exp(-0.5 * (off_axis / 0.5) ** 2) * (tonnage / 400 * 3 / (1 + speed))[:, None]
    ships = lfilter([0, 0.6], [1, -0.4], plume / distance, axis=0)

    rush = np.exp(-0.5 * ((hour - 8) / 1.5) ** 2) + np.exp(-0.5 * ((hour - 19) / 2) ** 2)
    traffic = (0.5 + 1.6 * rush) * np.where(clock.day_of_week < 5, 1, 0.6)
    trapped = traffic * 3.5 / (1 + speed) / (1 + 0.6 * sun) * (1 - 0.2 * summer)
    roads = lfilter([0.5], [1, -0.5], trapped)[:, None] * random.uniform(0.5, 1.4, stations)

    levels = {}
    for name, (from_ships, from_roads, background) in _SOURCES.items():
        regional = background * np.exp(0.45 * drift(60))[:, None]
        local = np.exp(0.15 * drift(4, stations))
        levels[name] = (from_ships * ships + from_roads * roads + regional) * local
    ozone = (65 + 35 * sun + 10 * drift(48))[:, None] + 4 * drift(4, stations)
    levels["O3"] = ozone * np.exp(-levels["NO2"] / 90)

    variables: dict[str, tuple] = {}
    for name, values in levels.items():
        measured = np.round(values + random.normal(0, 0.5, values.shape), 1)
        missing = (random.random(values.shape) < 0.01) | (drift(200, stations) > 2)
        measured = np.where(gaps & missing, np.nan, measured)
        variables[name] = (("time", "station"), measured, {"units": "µg/m³"})
    for name, values, units, group in [
        ("ws", speed, "m/s", "weather"),
        ("wd", direction, "°", "weather"),
        ("temp", temperature, "°C", "weather"),
        ("tonnage", tonnage, "1000 GT", "ships"),
    ]:
        variables[name] = ("time", values, {"units": units, "group": group})

    names = [_NAMES[n] if n < len(_NAMES) else f"Suburb {n + 1}" for n in range(stations)]
    degrees = distance / _KM_PER_DEGREE
    longitude = _PORT[1] + degrees * np.sin(bearing) / np.cos(np.radians(_PORT[0]))
    coordinates = {
        "time": times,
        "station": np.array(names, object),
        "latitude": ("station", _PORT[0] + degrees * np.cos(bearing)),
        "longitude": ("station", longitude),
    }
    attributes = {"title": "Simulated port city", "simulated": 1, "seed": seed, "timezone": _ZONE}
    return xr.Dataset(variables, coordinates, attributes)
