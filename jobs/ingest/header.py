"""Finding the header among titles and notes, and the columns that tell the time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from airweft.jobs.ingest.numbers import looks_numeric
from airweft.jobs.ingest.stamps import Stamps, parse_stamps
from airweft.jobs.ingest.table import Rows
from airweft.jobs.ingest.vocabulary import TIME_ROLES, key, precedence, role_of

_LOOK_AHEAD = 12  # rows within which data must follow a header
_SPLIT_TIME = {
    1: ("date",),
    2: ("date", "clock"),
    3: ("year", "month", "day"),
    4: ("year", "month", "day", "clock"),
    5: ("year", "month", "day", "clock", "minute"),
}


@dataclass
class Header:
    row: int  # the one that names the time columns
    first_data_row: int
    time: dict[str, int]  # role → column


def cell(row: Sequence[str], index: int) -> str:
    return row[index] if index < len(row) else ""


def find_header(head: Rows, time_names: Sequence[str] = ()) -> Header | None:
    """The header is the row that names a time column and has stamps below it."""
    filled = [index for index, row in enumerate(head) if any(row)]
    best = None
    for position, index in enumerate(filled):
        # A line such as "From, To" among the titles has at most one row of stamps below it.
        if best and (position > filled.index(best.first_data_row) + 2):
            break
        if best and head[index] == head[best.row]:
            continue
        below = filled[position + 1 : position + 1 + _LOOK_AHEAD]
        if time := _named_time(head[index], [head[row] for row in below], time_names):
            best = _with_data_start(head, index, below, time)
    return best or (None if time_names else _by_content(head, filled))


def time_columns(labels: list[str], roles: list[str | None], sample: Rows) -> dict[str, int] | None:
    """Among columns whose names suggest time, those that do hold it."""

    def named(*wanted: str) -> list[int]:
        return [
            index
            for role in wanted
            for index in sorted(
                (index for index, found in enumerate(roles) if found == role),
                key=lambda index: precedence(labels[index], role),
            )
        ]

    choices = [{"date": index} for index in named("date", "clock", "end", "day")]
    if named("year") and named("month") and named("day"):
        choices.append({role: named(role)[0] for role in ("year", "month", "day")})
    for time in choices:
        stamps = _sample_stamps(time, sample)
        if stamps.readable().any():
            return _with_clock(time, stamps, named("clock"), named("minute"), sample)
    return None


def _with_clock(
    time: dict[str, int], stamps: Stamps, clocks: list[int], minutes: list[int], sample: Rows
) -> dict[str, int]:
    if (stamps.clock > 0).any():
        return time
    rows = [row for row, ok in zip(sample, stamps.readable(), strict=True) if ok]
    spelt = [i for i, text in enumerate(rows[0]) if re.fullmatch(r"\d\d?(:\d\d){1,2}( ?..)?", text)]
    for index in clocks or spelt:
        if index not in time.values() and any(cell(row, index) for row in rows):
            halves = [i for i, text in enumerate(rows[0]) if key(text) in ("am", "pm")]
            parts = {"clock": [index], "minute": minutes, "half": halves}
            return time | {role: columns[0] for role, columns in parts.items() if columns}
    return time


def _sample_stamps(time: dict[str, int], sample: Rows) -> Stamps:
    columns = {
        role: pa.array([cell(row, i) for row in sample], pa.string()) for role, i in time.items()
    }
    stamps, index = parse_stamps(columns)
    return stamps[index]


def _named_time(labels: list[str], sample: Rows, names: Sequence[str]) -> dict[str, int] | None:
    if not sample:
        return None
    if not names:
        roles = [role_of(label) for label in labels]
        return time_columns(labels, roles, sample) if set(roles) & set(TIME_ROLES) else None
    keys = [key(label) for label in labels]
    if len(names) not in _SPLIT_TIME or not all(key(name) in keys for name in names):
        return None
    time = {r: keys.index(key(n)) for r, n in zip(_SPLIT_TIME[len(names)], names, strict=True)}
    return time


def _with_data_start(head: Rows, row: int, below: list[int], time: dict[str, int]) -> Header:
    """A row with a figure in it is data, even if its stamp is mistyped."""
    column = min(time.values())

    def is_data(cells: list[str]) -> bool:
        return bool(re.search(r"\d\d", cell(cells, column))) or any(map(looks_numeric, cells))

    dated = np.flatnonzero(_sample_stamps(time, [head[index] for index in below]).readable())
    last = below[dated[0]] if len(dated) else below[0]
    return Header(row, next((i for i in below if i < last and is_data(head[i])), last), time)


def _by_content(head: Rows, filled: list[int]) -> Header | None:
    """For a time column with no name, or one in a language that airweft does not know."""
    for position, index in enumerate(islice(filled, 1, 60), 1):
        for column, text in enumerate(head[index][:20]):
            if len(text) < 6 or not re.search(r"\d\D+\d+\D+\d|\d\W\w{3,}\W+\d", text):
                continue
            sample = [head[row] for row in filled[position : position + _LOOK_AHEAD]]
            stamps = _sample_stamps({"date": column}, sample)
            if stamps.readable()[:3].all():
                above = filled[max(position - 3, 0) : position]
                wide = [r for r in above if cell(head[r], column) and sum(map(bool, head[r])) > 1]
                roles = [role_of(label) for label in head[(wide or above)[-1]]]
                clocks = [i for i, role in enumerate(roles) if role == "clock"]
                time = _with_clock({"date": column}, stamps, clocks, [], sample)
                return Header((wide or above)[-1], index, time)
    return None
