"""The network's axes: one regular time axis for all the tables, and the stations in order."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airweft.jobs.errors import InputError
from airweft.jobs.ingest import limits
from airweft.jobs.ingest.collector import Collector, Part
from airweft.jobs.ingest.dates import DAY
from airweft.jobs.ingest.timeline import spell
from airweft.jobs.network.dataset import spell_step


@dataclass
class Axes:
    first: int
    step: int
    length: int
    zone: str | None
    stations: list[str]
    station_rows: NDArray[np.int64]  # the place on the axis of each of the collector's stations
    coords: dict[str, Any]

    def spell(self, position: int) -> str:
        return spell(self.first + position * self.step, self.step)


def find_axes(collector: Collector, timezone: str | None) -> Axes:
    parts = collector.parts
    model = parts[0]
    for part in parts[1:]:
        _check_joinable(model, part)
    step = model.intervals.step
    earliest, latest = min(parts, key=lambda p: p.first), max(parts, key=lambda p: p.last)
    length = (latest.last - earliest.first) // step + 1
    if not collector.stations:
        raise InputError(
            "The input has only site-wide series. Add them to a network with --append."
        )
    if length * len(collector.stations) > limits.CELLS_PER_QUANTITY:
        raise InputError(
            f"{len(collector.stations):,} stations with {spell_step(step)} values from "
            f"{spell(earliest.first)} ({earliest.name}) to {spell(latest.last)} ({latest.name}) "
            f"pass the limit of {limits.CELLS_PER_QUANTITY:,} values a quantity. Check those "
            "dates, or ingest in parts."
        )
    kept = collector.ordered_stations
    order = [
        *range(kept),
        *sorted(
            range(kept, len(collector.stations)), key=lambda n: _natural(collector.stations[n])
        ),
    ]
    stations = [collector.stations[number] for number in order]
    times = pd.date_range(
        pd.Timestamp(earliest.first, unit="s"), periods=length, freq=f"{step}s", unit="ns"
    )
    coords: dict[str, Any] = {"time": times, "station": np.array(stations, object)}
    for name, values in collector.details.items():
        text = any(isinstance(value, str) for value in values.values())
        column = [values.get(number, "" if text else np.nan) for number in order]
        coords[name] = ("station", np.array(list(map(str, column)), object) if text else column)
    zone = _zone(collector, timezone)
    return Axes(earliest.first, step, length, zone, stations, np.argsort(order), coords)


def _natural(name: str) -> list[Any]:
    return [
        int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,18})", name))
    ]


def _check_joinable(one: Part, other: Part) -> None:
    step = one.intervals.step
    if other.intervals.step != step:
        raise InputError(
            f"{one.name} has {spell_step(step)} values and {other.name} has "
            f"{spell_step(other.intervals.step)} ones. A network has one step: ingest them apart."
        )
    if one.intervals.zoned != other.intervals.zoned:
        zoned, plain = (one, other) if one.intervals.zoned else (other, one)
        raise InputError(
            f"{plain.name} does not say which time zone its clock is in, and {zoned.name} does. "
            "Name the zone with --timezone."
        )
    if (other.first - one.first) % step:
        raise InputError(
            f"The intervals of {one.name} ({spell(one.first)}) and {other.name} "
            f"({spell(other.first)}) do not line up. Check their zones, or ingest them apart."
        )


def _zone(collector: Collector, timezone: str | None) -> str | None:
    """The stored network's zone, else the user's, else the one that most files have."""
    if zone := collector.attrs.get("timezone") or timezone:
        return zone
    named = Counter(zone for part in collector.parts if (zone := part.intervals.local_zone))
    if not named:
        return None
    # An offset in summer only is an hour ahead of standard time, and UTC is often just the clock.
    zone = max(named, key=lambda zone: (zone != "UTC", "/" in zone, named[zone], _behind(zone)))
    if "/" not in zone and collector.parts[0].intervals.step < DAY:
        collector.summary.note("For days that follow summer time", "pass --timezone with a place")
    return zone


def _behind(zone: str) -> int:
    return -int(zone[3:].replace(":", "")) if zone[3:4] in ("+", "-") else 0
