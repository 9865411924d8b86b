"""Working out from a table's head which column holds what."""

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from airweft.jobs.ingest import limits
from airweft.jobs.ingest.header import Header, cell, time_columns
from airweft.jobs.ingest.labels import Labels, quantity_in, read_labels, station_in, unit_in
from airweft.jobs.ingest.numbers import is_missing_word, looks_numeric
from airweft.jobs.ingest.options import IngestOptions
from airweft.jobs.ingest.publishers import PLAIN, Publisher, recognise
from airweft.jobs.ingest.rules import Rules
from airweft.jobs.ingest.table import Table
from airweft.jobs.ingest.vocabulary import (
    key,
    mentions,
    precedence,
    quantity_of,
    role_of,
    split_unit,
    station_key,
    words,
)  # fmt: skip
from airweft.jobs.network.units import POLLUTANTS, WEATHER

COLUMN_FLAGS = (
    "Name the columns with --time-column, --station-column, --quantity-column, --value-column and "
    "--unit-column; say what a file holds with --station, --quantity, --rename or --site-wide."
)
_OPTION_ROLES = ("station", "quantity", "value", "unit", "flag")
_COMPANION = {
    "hours": "hours", "flag": "flag", "flags": "flag", "status": "flag", "qc": "flag",
    "valid": "flag", "validity": "flag", "unit": "unit", "units": "unit",
}  # fmt: skip
_STATISTICS = {"min", "max", "std", "sd", "variance", "count", "aqi", "raw", "lag", "8h", "24h"}


@dataclass
class Series:
    """A column of values (one per hour in that layout). What is None comes from each row."""

    columns: list[int]
    label: str
    quantity: str | None = None
    station: str | None = None
    unit: str | None = None
    group: str | None = None  # of a site-wide series
    known: bool = True
    companions: dict[str, list[int]] = field(default_factory=dict)  # flag, unit, hours


@dataclass
class Layout:
    header: Header
    labels: Labels
    publisher: Publisher
    roles: dict[str, list[int]]  # columns that describe a row, best first
    series: list[Series] = field(default_factory=list)
    hours: list[int] = field(default_factory=list)  # the hour of each column, in that layout
    description: str = ""
    ignored: list[str] = field(default_factory=list)

    def columns(self) -> list[int]:
        groups = [self.header.time.values(), *self.roles.values()]
        for series in self.series:
            groups += [series.columns, *series.companions.values()]
        return sorted({index for group in groups for index in group})


def find_layout(
    table: Table, header: Header, options: IngestOptions, stored_stations: Collection[str]
) -> Layout:
    limits.check(len(table.head[header.row]), limits.COLUMNS, "columns", table.name)
    labels = read_labels(table.head, header)
    publisher = recognise(labels.names, " ".join(labels.titles))
    return _Finder(table, header, labels, Rules(options, publisher), stored_stations).layout()


@dataclass
class _Finder:
    table: Table
    header: Header
    labels: Labels
    rules: Rules
    stored_stations: Collection[str]

    def __post_init__(self) -> None:
        self.options, self.publisher = self.rules.options, self.rules.publisher
        self.names = self.labels.names
        self.sample = [row for row in self.table.head[self.header.first_data_row :] if any(row)]

    def layout(self) -> Layout:
        roles = self._roles()
        layout = Layout(self.header, self.labels, self.publisher, roles)
        spoken_for = {index for group in roles.values() for index in group}
        free = [i for i, name in enumerate(self.names) if i not in spoken_for and name]
        values = roles.pop("value", [])
        layout.hours, layout.series = self._hour_columns(free)
        if not layout.hours:
            long = values and ("quantity" in roles or not any(map(self._quantity, free)))
            layout.series = self._series(values[:1] if long else sorted(free + values), roles)
        if not layout.series:
            raise self._refusal("no column holds measurements.")
        self._narrow(roles, layout.series)
        layout.description = self._name_series(layout)
        used = set(layout.columns())
        layout.ignored = [name for i, name in enumerate(self.names) if name and i not in used]
        return layout

    def _refusal(self, problem: str) -> Exception:
        shown = ", ".join(map(repr, self.names[:12])) + ", …" * (len(self.names) > 12)
        return self.table.error(
            self.header.row + 1, f"{problem} The columns are {shown}. {COLUMN_FLAGS}"
        )

    def _cells(self, index: int) -> list[str]:
        texts = {cell(row, index) for row in self.sample[:50]}
        return [text for text in texts if not is_missing_word(text)]

    def _roles(self) -> dict[str, list[int]]:
        """Sort the columns that describe a row: by the user's word, the publisher's, then name."""
        chosen = {
            self._column(name, role): role
            for role in _OPTION_ROLES
            if (name := getattr(self.options, f"{role}_column"))
        }
        declared = {
            index: role
            for index, name in enumerate(self.names)
            for pattern, role in self.publisher.columns.items()
            if re.fullmatch(pattern, key(name))
        }
        ignored = set(map(key, self.options.ignore))
        found: list[str | None] = []
        for index, name in enumerate(self.names):
            role = chosen.get(index) or declared.get(index) or self._guessed_role(index)
            for stronger in (chosen, declared):
                if role in stronger.values() and index not in stronger and index not in chosen:
                    role = "other"
            found.append("other" if key(name) in ignored else role)
        if "date" in declared.values() and not self.options.time_column:
            self.header.time = time_columns(self.names, found, self.sample) or self.header.time
        roles: dict[str, list[int]] = {"time": list(self.header.time.values())}
        for index, role in enumerate(found):
            if role and index not in roles["time"]:
                for part in role.split():
                    roles.setdefault(part, []).append(index)
        if "station" not in " ".join(declared.values()) or self.options.station_column:
            stations = sorted(roles.pop("station", []), key=self._precedence("station"))
            if stations:
                roles["station"], roles["other station"] = stations[:1], stations[1:]
                named = [i for i in stations[1:] if "name" in key(self.names[i])]
                roles["name"] = roles.get("name", named)
        return roles

    def _precedence(self, role: str):  # type: ignore[no-untyped-def]
        return lambda index: precedence(self.names[index], role)

    def _column(self, name: str, role: str) -> int:
        keys = [key(label) for label in self.names]
        if name in self.names or key(name) in keys:
            return self.names.index(name) if name in self.names else keys.index(key(name))
        near = difflib.get_close_matches(name, self.names, n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise self._refusal(f"--{role}-column {name!r} is not there.{hint}")

    def _guessed_role(self, index: int) -> str | None:
        name, role = self.names[index], role_of(self.names[index])
        if key(name) in self.rules.renamed:
            return None
        if key(name) == "no" and self._counts_rows(index):
            return "other"
        if role == "station" and any(
            re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*", x) for x in self._cells(index)
        ):
            return None  # the readings of a station that is called City, say
        if role is None and self.publisher is PLAIN and not self._is_numeric(index):
            cells = self._cells(index)
            if sum(quantity_of(split_unit(text)[0]) is not None for text in cells) * 3 > len(cells):
                return "quantity"
        return role

    def _counts_rows(self, index: int) -> bool:
        """Tell a column of row numbers, `No`, from nitric oxide."""
        cells = [cell(row, index) for row in self.sample]
        if not all(text.isdecimal() for text in cells[:20]):
            return False
        numbers = [int(text) for text in cells[:20]]
        counting = len(numbers) > 2 and numbers == list(
            range(numbers[0], numbers[0] + len(numbers))
        )
        leading = index < min(self.header.time.values())
        return (leading and counting) or (
            self.names[index] in ("No", "No.") and (leading or counting)
        )

    def _is_numeric(self, index: int) -> bool:
        cells = self._cells(index)
        return sum(map(looks_numeric, cells)) * 2 >= len(cells)

    def _quantity(self, index: int) -> str | None:
        return self.rules.quantity(split_unit(self.names[index])[0])

    def _hour_columns(self, free: list[int]) -> tuple[list[int], list[Series]]:
        """Columns H01 to H24, 0 to 23 or 01:00 to 24:00, each perhaps with a flag beside it."""
        pattern = r"(?:h|hr|hour|hora|ora|heure)?[ _]?(\d\d?)(?:h|[:.]00(?::00)?|00)?"
        hours = {int(m[1]): i for i in free if (m := re.fullmatch(pattern, self.names[i].lower()))}
        if "clock" in self.header.time or set(hours) not in (set(range(24)), set(range(1, 25))):
            return [], []
        flagged = r"(?:v|f|q|flag|status|valid)[ _]?(\d\d?)|h(\d\d?)[ _]?(?:flag|status)"
        matches = {i: re.fullmatch(flagged, self.names[i].lower()) for i in free}
        flags = {int(m[1] or m[2]): index for index, m in matches.items() if m}
        series = Series(list(hours.values()), "value")
        if set(flags) == set(hours):
            series.companions["flag"] = [flags[hour] for hour in hours]
        return list(hours), [series]

    def _series(self, columns: list[int], roles: dict[str, list[int]]) -> list[Series]:
        """One series a numeric column, with its own columns of flags, units and hours."""
        by_name = {key(split_unit(self.names[index])[0]): index for index in columns}
        companions: dict[int, dict[str, list[int]]] = {index: {} for index in columns}
        for index in columns:
            *owner, last = words(self.names[index]) or [""]
            if last in _COMPANION and "".join(owner) in by_name:
                companions.get(by_name["".join(owner)], {})[_COMPANION[last]] = [index]
                del companions[index]
        found = {
            index: Series([index], self.names[index], companions=companions[index])
            for index in companions
            if self._quantity(index) or len(columns) == 1 or self._is_numeric(index)
        }
        for role in ("flag", "unit"):
            if len(roles.get(role, [])) > 1 and len(found) > 1:  # each follows its own values
                for index in roles.pop(role):
                    if owner_column := [column for column in found if column < index][-1:]:
                        found[owner_column[0]].companions.setdefault(role, [index])
        return list(found.values())

    def _narrow(self, roles: dict[str, list[int]], all_series: list[Series]) -> None:
        """Keep the roles that the reader uses, and hand the rows' flag and unit to each series."""
        for role in ("flag", "unit"):
            for index in sorted(roles.pop(role, []), key=self._precedence(role))[:1]:
                for series in all_series:
                    series.companions.setdefault(role, [index] * len(series.columns))
        for role in ("quantity", "latitude", "longitude", "zone", "name", "instrument", "outlet"):
            roles[role] = sorted(roles.get(role, []), key=self._precedence(role))[:1]
        unused = (
            "other",
            "other station",
            "date",
            "end",
            "clock",
            "year",
            "month",
            "day",
            "minute",
        )
        for role in [role for role in roles if role in unused or not roles[role]]:
            del roles[role]

    def _name_series(self, layout: Layout) -> str:
        """Give each series its quantity, station and unit, and say which layout that makes."""
        by_row, has_stations = "quantity" in layout.roles, "station" in layout.roles
        titles = self.labels.titles
        for series in layout.series:
            index = series.columns[0]
            series.label, unit = split_unit(series.label)
            series.unit = unit or self.labels.of("unit", index).strip("()[] ") or None
            series.quantity = None if by_row else self.rules.quantity(series.label)
            series.station = None if has_stations else self.labels.of("station", index) or None
        told = self.options.quantity or self.labels.of("quantity", layout.series[0].columns[0])
        told, told_unit = split_unit(told)
        hint = (
            (self.rules.quantity(told) or told) if told else quantity_in(titles + self.table.hints)
        )
        only_values = [role_of(series.label) for series in layout.series] == ["value"]
        no_pollutant = not any(series.quantity in POLLUTANTS for series in layout.series)
        unknown = [series for series in layout.series if series.quantity is None]
        if self.options.site_wide:
            description = self._as_site_wide(layout.series, self.options.site_wide, by_row)
        elif only_values or (by_row and (has_stations or len(unknown) == 1)):
            if len(layout.series) > 1 or not (by_row or hint):
                raise self._refusal("cannot tell which quantity the values are.")
            layout.series[0].quantity = None if by_row else hint
            description = "a column per hour" if layout.hours else "long"
        elif not has_stations and no_pollutant and self._split_names(unknown):
            description = "a column per station and quantity"
        elif (
            not has_stations
            and no_pollutant
            and (by_row or hint)
            and len(unknown) * 2 >= len(layout.series)
        ):
            for series in layout.series:
                if series.quantity in WEATHER:
                    series.group = "weather"
                    continue
                series.station = series.label
                per_column = split_unit(self.labels.of("quantity", series.columns[0]))[0]
                series.quantity = None if by_row else self.rules.quantity(per_column) or hint
            description = "a column per station"
        elif no_pollutant and self._joins_as_site_wide(layout):
            description = self._as_site_wide(layout.series, station_in(self.table.hints), by_row)
        elif len(unknown) == len(layout.series) and not self._names_station(layout):
            raise self._refusal("cannot tell whether the columns are stations or quantities.")
        else:
            self._keep_own_names(layout.series, hint if self.options.quantity else None)
            description = "a column per quantity"
        self._complete(layout, told_unit or unit_in(titles))
        return description

    def _names_station(self, layout: Layout) -> bool:
        return bool("station" in layout.roles or self.options.station or layout.series[0].station)

    def _joins_as_site_wide(self, layout: Layout) -> bool:
        """A file added to a network, which names none of its stations, is about the whole site."""
        names = [station_in(self.table.hints), *(series.label for series in layout.series)]
        stored = any(station_key(name) in self.stored_stations for name in names)
        return bool(self.stored_stations) and not stored and not self._names_station(layout)

    def _as_site_wide(self, all_series: list[Series], group: str, by_row: bool) -> str:
        for series in all_series:
            series.group, series.station = group, None
            series.known = by_row or series.quantity is not None
            series.quantity = None if by_row else series.quantity or series.label
        return "site-wide series"

    def _split_names(self, unknown: list[Series]) -> bool:
        """Columns such as Dongsi_NO2 and Tiantan_NO2."""
        parts = [(series, mentions(series.label)) for series in unknown]
        if not all(len(found) == 1 for _, found in parts):
            parts = [(s, found) for s, found in parts if len(found) == 1]
        rests = {found[0].rest for _, found in parts}
        if len(rests) < 2 or any(_STATISTICS & set(words(rest)) for rest in rests):
            return False
        for series in unknown:
            series.quantity, series.known, series.group = series.label, False, "other"
        for series, found in parts:
            series.quantity, series.station = found[0].quantity, found[0].rest
            series.known, series.group = True, None
        return True

    def _keep_own_names(self, all_series: list[Series], told: str | None) -> None:
        """Columns that airweft does not know, and rivals such as a median beside a mean."""
        first_label: dict[tuple[str | None, str | None], str] = {}
        for series in sorted(all_series, key=lambda series: len(series.label)):
            label = first_label.setdefault((series.quantity, series.station), key(series.label))
            renamed = key(series.label) in self.rules.renamed
            if series.quantity is None and told and len(all_series) == 1:
                series.quantity = told
            elif series.quantity is None or (label != key(series.label) and not renamed):
                series.quantity, series.known = series.label, False

    def _complete(self, layout: Layout, title_unit: str | None) -> None:
        by_column = len({series.station for series in layout.series}) > 1
        for position, series in enumerate(layout.series):
            if series.quantity is None or series.quantity in POLLUTANTS:
                series.unit = series.unit or title_unit
            if "station" not in layout.roles and not series.group:
                told = None if by_column else self.options.station
                station = told or series.station or station_in(self.table.hints)
                layout.series[position] = replace(series, station=station)
