"""Finding values that no instrument measured. Real episodes, however high, are only flagged."""

import numpy as np
from numpy.typing import NDArray

from airweft.jobs.ingest.dates import DAY
from airweft.jobs.network.dataset import Flag
from airweft.jobs.network.units import POLLUTANTS, UNKNOWN, WEATHER
from airweft.jobs.network.wind import CALM

Values = NDArray[np.float64]
Mask = NDArray[np.bool_]

# In stored units. Concentrations in ppb, ppm or mg/m³ are smaller numbers, so these hold for them.
LIMITS = {
    **dict.fromkeys(POLLUTANTS, (-50.0, 10_000.0)),
    "O3": (-50.0, 3_000.0), "CO": (-1_000.0, 200_000.0), "NOx": (-50.0, 20_000.0),
    "ws": (0.0, 120.0), "wd": (0.0, 360.0), "temp": (-90.0, 60.0), "dew_point": (-95.0, 40.0),
    "rh": (0.0, 110.0), "pressure": (300.0, 1_100.0), "rain": (0.0, 2_000.0),
}  # fmt: skip

_OVERFLOW_CODES = (9999.0, 9999.9, 9999.99, 99999.0)  # a full display, not a reading
_OUTLIER_FACTOR = 5  # times the 95th percentile


def out_of_range(quantity: str, unit: str, values: Values) -> Mask:
    low, high = LIMITS.get(quantity, (-np.inf, np.inf))
    if unit == UNKNOWN and quantity in WEATHER:
        # It may be in kelvin, °F, Pa or km/h.
        low, high = min(low, 0) * 2, {"rh": high, "pressure": high * 100}.get(quantity, high * 6)
    wrong = (values < low) | (values > high)
    if quantity in POLLUTANTS:
        codes = _OVERFLOW_CODES[-1:] if quantity == "CO" else _OVERFLOW_CODES
        if (large := np.flatnonzero(values >= codes[0])).size:
            wrong[large] |= np.isin(values[large], codes)
    return wrong


def flag_series(
    quantity: str,
    unit: str,
    values: Values,
    flags: NDArray[np.uint8],
    step: int,
    exempt: Mask | bool,
) -> None:
    """Add to the `flags` of one station's series. Nothing in `exempt` counts as stuck."""
    if flags.any():
        values = np.where(flags & np.uint8(Flag.MASKED), np.nan, values)

    def mask(found: Mask, reason: Flag) -> Values:
        flags[found] |= np.uint8(reason)
        return np.where(found, np.nan, values)

    if (wrong := out_of_range(quantity, unit, values)).any():
        if quantity in POLLUTANTS and step < DAY:
            wrong &= ~_episodes(values, LIMITS[quantity][1])
        values = mask(wrong, Flag.MASKED_IMPOSSIBLE)
    if quantity in (*POLLUTANTS, "pressure", "rh") and _zero_means_missing(values, step):
        values = mask(values == 0, Flag.MASKED_ZERO)
    if quantity != "rain" and exempt is not True and (runs := _long_runs(quantity, values, step)):
        values = mask(runs[0] & ~np.asarray(exempt), Flag.MASKED_STUCK)
        if quantity in POLLUTANTS:
            flags[runs[1]] |= np.uint8(Flag.CENSORED)
    if quantity in POLLUTANTS and (count := len(values) - np.count_nonzero(np.isnan(values))) >= 20:
        rank = int(0.95 * (count - 1))
        if (usual := np.partition(values, rank)[rank]) > 0:  # NaN sorts last
            flags[values > _OUTLIER_FACTOR * usual] |= np.uint8(Flag.SUSPECT)


def calms(speeds: Values) -> Mask:
    """Where a vane may rest, which is somewhat above the speed at which it stops."""
    return speeds < 2.5 * CALM


def _quantile(values: Values, share: float) -> float:
    at = int(share * (len(values) - 1))
    return float(np.partition(values, at)[at])


def _runs(inside: Mask) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    edges = np.flatnonzero(np.diff(inside, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _episodes(values: Values, limit: float) -> Mask:
    """A dust storm or eruption can pass the limit, but it builds up and dies down."""
    real = np.zeros(len(values), bool)
    padded = np.concatenate([[np.nan], values, [np.nan]])
    for start, stop in zip(*_runs(values > limit), strict=True):
        sides = np.fmin(padded[start], padded[stop + 1])
        if sides > limit / 10 and values[start:stop].max() < 10 * limit:
            real[start:stop] = ~np.isin(values[start:stop], _OVERFLOW_CODES)
    return real


def _long(step: int) -> int:
    """The steps in a day or, for daily values, a week: too long for the air to stay the same."""
    return 7 if step >= DAY else DAY // step


def _zero_means_missing(values: Values, step: int) -> bool:
    """True zeros are reached by way of the lowest readings. Missing ones cut in at any level."""
    zero = values == 0
    count = int(np.count_nonzero(zero))
    if count < 3 or np.count_nonzero(values < 0) > count / 10:
        return False
    ordered = np.sort(values[values > 0])
    if not len(ordered):
        return bool(count * step >= 7 * DAY)
    rises = np.diff(ordered, prepend=0)
    resolution = rises[rises > 0].min()
    starts, stops = _runs(zero)
    padded = np.concatenate([[np.nan], values, [np.nan]])

    low = max(5 * resolution, ordered[len(ordered) // 10])

    def abrupt(runs: Mask | slice) -> bool:
        sides = np.concatenate([padded[starts[runs]], padded[stops[runs] + 1]])
        sides = sides[~np.isnan(sides)]
        return bool(len(sides) and np.median(sides) > low)

    # Noise that is cut off at zero is abrupt too, but brief, and leaves readings just above zero.
    near_zero = int(ordered.searchsorted(max(ordered[len(ordered) // 2] / 10, 2.5 * resolution)))
    return abrupt(stops - starts >= _long(step)) or (near_zero * 20 < count and abrupt(slice(None)))


def _long_runs(quantity: str, values: Values, step: int) -> tuple[Mask, Mask] | None:
    """Long runs of one value: the stuck ones, and those at an instrument's floor or ceiling."""
    differs = values[1:] != values[:-1]
    if bytes(_long(step) - 1) not in differs.tobytes():  # the quickest search for a run of False
        return None
    changes = np.flatnonzero(np.concatenate([[True], differs, [True]]))
    lengths = np.diff(changes)
    long = lengths >= _long(step)
    # Each run counts once here, so that a long one does not make its own level look usual.
    levels = values[changes[:-1]]
    readings = levels[~np.isnan(levels)]
    if quantity == "wd" and len(np.unique(readings)) <= 37:  # wind can keep to one compass point
        return None
    floor, low = _quantile(readings, 0.01), _quantile(readings, 0.1)
    ceiling = _quantile(readings, 0.95) if quantity == "rh" else readings.max()
    stuck, at_limit = np.zeros((2, len(values)), bool)
    for level in np.unique(levels[long]):
        brief = lengths[(levels == level) & ~long]
        recurs = len(brief) >= max(5, len(readings) / 500)
        is_limit = level <= (low if recurs else floor) or level >= ceiling
        # A coarse scale, such as CO in steps of 100, often holds a value for hours.
        is_coarse = recurs and (brief.mean() >= 1.5 or len(brief) > len(readings) / 15)
        plausible = 10 * brief.max() if is_coarse and not is_limit else 0
        runs = long & (levels == level) & (lengths > plausible)
        (at_limit if is_limit else stuck)[np.repeat(runs, lengths)] = True
    return stuck, at_limit
