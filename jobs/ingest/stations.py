"""Tables of stations and their coordinates."""

import re
from dataclasses import dataclass
from pathlib import Path

from airweft.jobs.ingest import limits
from airweft.jobs.ingest.collector import Collector
from airweft.jobs.ingest.numbers import is_missing_word
from airweft.jobs.ingest.table import Rows, Table, Wanted, as_text
from airweft.jobs.ingest.vocabulary import key, quantity_of, role_of, split_unit, station_key

_TITLE_ROWS = 20
_LARGEST = {"latitude": 90, "longitude": 180}


def coordinate(text: str, axis: str) -> float | None:
    """Decimal degrees, perhaps with a decimal comma or a compass letter; otherwise None."""
    match = re.fullmatch(
        r"([-+]?\d+\.?\d*(?:[eE][-+]?\d\d?)?)\s*°?\s*([NSEW]?)",
        text.replace(",", ".").replace("−", "-"),
    )
    if not match:
        return None
    degrees = float(match[1]) * (-1 if match[2] in ("S", "W") else 1)
    degrees -= 360 * (axis == "longitude" and 180 < degrees <= 360)
    return degrees if abs(degrees) <= _LARGEST[axis] else None


def header_row(head: Rows) -> int | None:
    """The row that names both a latitude and a longitude."""
    for at, row in enumerate(head[:-1][:_TITLE_ROWS]):
        if set(_LARGEST) <= {role_of(text) for text in row if text[:1].isalpha()}:
            return at
    return None


def is_list(head: Rows) -> bool:
    """Coordinates, but no measurements: any dates are those on which stations opened or closed."""
    row = header_row(head)
    if row is None:
        return False
    names = [name for name in head[row] if not re.search("start|begin|from|end", key(name))]
    measures = any(role_of(name) in ("date", "clock", "day", "value") for name in names)
    return not measures and not any(quantity_of(split_unit(name)[0]) for name in names)


@dataclass
class StationList:
    table: Table
    names: list[str]
    columns: list[list[str]]
    rows: list[int]
    required: bool  # the user named it, so it must list some of the stations


def read_list(table: Table, required: bool = False) -> StationList:
    row = header_row(table.head)
    if row is None:
        raise table.error(None, "a table of stations needs columns named latitude and longitude.")
    names = table.head[row]
    found = StationList(table, names, [[] for _ in names], [], required)
    for batch in table.batches(Wanted(row + 1, range(len(names)))):
        found.rows += batch.rows.tolist()
        limits.check(len(found.rows), 20 * limits.STATIONS, "rows of stations", table.name)
        for cells, column in zip(found.columns, batch.columns.values(), strict=True):
            cells += as_text(column)
    return found


def place(listed: StationList, collector: Collector) -> None:
    """Give coordinates to the stations, which are in whichever column names most of them."""
    numbers, table = collector.station_numbers, listed.table
    candidates = (list(map(station_key, cells)) for cells in listed.columns)
    keys = max(candidates, key=lambda keys: len(numbers.keys() & set(keys)))
    if numbers.keys().isdisjoint(keys):
        if listed.required:
            shown = ", ".join(collector.stations[:5])
            raise table.error(None, f"none of the stations is listed. It needs names like {shown}.")
        collector.summary.note("Lists none of the stations", Path(table.name).name)
        return
    collector.summary.note("Coordinates from", Path(table.name).name)
    for axis in _LARGEST:
        cells = listed.columns[list(map(role_of, listed.names)).index(axis)]
        for station, text, row in zip(keys, cells, listed.rows, strict=True):
            if station not in numbers or is_missing_word(text):
                continue
            if (degrees := coordinate(text, axis)) is None:
                raise table.error(row, f"{text!r} is not a {axis}. Write decimal degrees.")
            collector.details.setdefault(axis, {})[numbers[station]] = degrees
