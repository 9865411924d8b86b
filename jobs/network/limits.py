"""The European Union's limit and target values for ambient air."""

from typing import NamedTuple

from airweft.jobs.network.units import MASS


class Limit(NamedTuple):
    """`value` applies to means over `period`. `from_2030` marks Directive 2024/2881's new ones."""

    value: float
    period: str
    from_2030: bool = False


_PERIODS = ("hour", "8 hours", "day", "year")
_LIMITS = {  # µg/m³
    "PM2.5": (Limit(25, "day", True), Limit(25, "year"), Limit(10, "year", True)),
    "PM10": (Limit(50, "day"), Limit(45, "day", True), Limit(40, "year"), Limit(20, "year", True)),
    "NO2": (Limit(200, "hour"), Limit(50, "day", True), Limit(40, "year"), Limit(20, "year", True)),
    "SO2": (Limit(350, "hour"), Limit(125, "day"), Limit(50, "day", True), Limit(20, "year", True)),
    "O3": (Limit(120, "8 hours"),),
    "CO": (Limit(10_000, "8 hours"), Limit(4_000, "day", True)),
}


def eu_limits(quantity: str, units: str, period: str) -> list[Limit]:
    """The limits to set beside hourly or daily means: now and from 2030, for the nearest period.

    There are none for a series that is not in µg/m³.
    """
    nearest: dict[bool, Limit] = {}
    for limit in _LIMITS.get(quantity, ()) if units == MASS else ():
        if _PERIODS.index(limit.period) >= _PERIODS.index(period):
            nearest.setdefault(limit.from_2030, limit)
    return [nearest[later] for later in sorted(nearest)]
