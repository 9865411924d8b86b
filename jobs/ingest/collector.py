"""Everything read so far, filed by quantity, until the network's axes are known."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airweft.jobs.errors import InputError
from airweft.jobs.ingest import limits
from airweft.jobs.ingest.dates import DAY
from airweft.jobs.ingest.rules import Conversion, Rules
from airweft.jobs.ingest.spool import Held, Spool
from airweft.jobs.ingest.standing import MEANINGS
from airweft.jobs.ingest.summary import Summary
from airweft.jobs.ingest.timeline import HOUR, Intervals, Timeline, spell
from airweft.jobs.ingest.vocabulary import station_key, tidy, variable_name
from airweft.jobs.network.units import UNKNOWN

ZERO: NDArray = np.zeros((), np.uint8)
NOT_COUNTED: NDArray = np.full((), np.nan)
_RESERVED = {"time", "station", "latitude", "longitude", "station_name"}


@dataclass(eq=False)
class Part:
    """The rows of one table that share a timeline."""

    name: str
    timeline: Timeline | None
    stored: bool = False  # the network that is being added to
    intervals: Intervals = field(init=False)
    starts: Held = field(init=False)
    first: int = field(init=False)
    last: int = field(init=False)
    jump: str = ""  # the error, should a stamp that the clocks skip have a value

    @property
    def steady(self) -> bool:
        """Whether no stamp falls in a clock change."""
        return self.intervals.repeats is None and self.intervals.skipped is None


@dataclass
class Piece:
    """Some values of one quantity. The other arrays broadcast against `values`."""

    part: Part
    stamps: Held
    stations: Held
    values: Held
    states: Held
    instruments: Held
    hours: Held


@dataclass
class Quantity:
    name: str
    attrs: dict[str, Any]
    site_wide: bool
    unit_source: str = ""  # the file that settled the unit; empty until a value has been seen
    has_hours: bool = False
    doubtful: bool = False  # dropped if it turns out to be empty
    pieces: list[Piece] = field(default_factory=list)


@dataclass
class Collector:
    spool: Spool
    summary: Summary
    parts: list[Part] = field(default_factory=list)
    quantities: dict[str, Quantity] = field(default_factory=dict)
    stations: list[str] = field(default_factory=list)
    station_numbers: dict[str, int] = field(default_factory=dict)  # by `station_key`
    ordered_stations: int = 0  # so many came first from a network, and keep its order
    details: dict[str, dict[int, Any]] = field(default_factory=dict)  # latitude and the like
    attrs: dict[str, Any] = field(default_factory=dict)
    _instruments: dict[tuple[str, ...], int] = field(default_factory=lambda: {("",): 0})

    def station(self, name: str) -> int:
        name = tidy(name)
        number = self.station_numbers.setdefault(station_key(name), len(self.stations))
        if number == len(self.stations):
            limits.check(number + 1, limits.STATIONS, "stations")
            self.stations.append(name)
        elif name != self.stations[number]:
            self.summary.note("Other spellings of a station", f"{name} = {self.stations[number]}")
        return number

    def instrument(self, label: tuple[str, ...]) -> int:
        return self._instruments.setdefault(label, len(self._instruments))

    def describe(self, station: int, detail: str, value: Any) -> None:
        self.details.setdefault(detail, {}).setdefault(station, value)

    def quantity(self, name: str, attrs: dict[str, Any], site_wide: bool) -> Quantity:
        name = variable_name(name)
        name += "_" * (name.casefold() in _RESERVED)
        found = self.quantities.setdefault(name.casefold(), Quantity(name, dict(attrs), site_wide))
        limits.check(len(self.quantities), limits.QUANTITIES, "quantities")
        if found.site_wide != site_wide:
            raise InputError(
                f"{name} is a site-wide series in one place and a station's in another. Give the "
                "file a station with --station, or the column another name with --rename."
            )
        return found

    def add(self, quantity: Quantity, piece: Piece, unit: str | None, rules: Rules) -> None:
        """File a piece, less its sentinels and in the stored unit. It is not yet spooled."""
        values, states = np.asarray(piece.values), np.asarray(piece.states)
        if not piece.part.stored:
            values = self._without_sentinels(quantity.name, values, rules)
        usable = ~np.isnan(values)
        if states.ndim:
            usable &= states & MEANINGS["invalid"] == 0
        try:
            conversion = rules.conversion(quantity.name, unit, as_stored=piece.part.stored)
        except InputError as error:
            if usable.any():
                raise InputError(f"{piece.part.name}: {error}") from None
            conversion = Conversion(UNKNOWN, UNKNOWN)
        if usable.any():
            self._settle_unit(quantity, conversion.target, piece.part.name)
            self.summary.converted(quantity.name, conversion)
            if conversion.celsius is not None:
                quantity.attrs.setdefault("reference_temperature", conversion.celsius)
        quantity.attrs.setdefault("units", conversion.target)
        if (conversion.scale, conversion.offset) != (1, 0):
            values = values * conversion.scale + conversion.offset
        piece.values = self.spool.put(values)
        piece.states = self.spool.put(states) if states.any() else ZERO
        quantity.has_hours |= piece.hours is not NOT_COUNTED
        quantity.pieces.append(piece)

    def _without_sentinels(self, name: str, values: NDArray, rules: Rules) -> NDArray:
        low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        for sentinel in {*rules.sentinels(name), np.inf, -np.inf}:
            # Files in single precision hold -999.9 only roughly.
            for value in {sentinel, float(np.float32(sentinel))}:
                if low <= value <= high and (count := np.count_nonzero(found := values == value)):
                    values = np.where(found, np.nan, values)
                    self.summary.count(name, f"read as missing ({sentinel:g})", count)
        return values

    def _settle_unit(self, quantity: Quantity, unit: str, source: str) -> None:
        if quantity.unit_source and quantity.attrs["units"] != unit:
            raise InputError(
                f"{source}: the unit of {quantity.name} is {unit}, but in {quantity.unit_source} "
                f"it is {quantity.attrs['units']}. Give a missing unit with --units "
                f"{quantity.name}=UNIT, or keep the series apart with --rename."
            )
        quantity.attrs["units"], quantity.unit_source = unit, quantity.unit_source or source

    def close_part(self, part: Part) -> None:
        """Settle a table's times now and free them. A lone stamp waits to see the others' step."""
        assert part.timeline is not None
        self.parts.append(part)
        if len(part.timeline) > 1 or part.timeline.convention.step:
            self._resolve(part, HOUR)

    def close(self) -> None:
        for name, quantity in list(self.quantities.items()):
            if quantity.doubtful and not quantity.unit_source and len(self.quantities) > 1:
                self.summary.note("Columns not read", self.quantities.pop(name).name)
        steps = Counter(part.intervals.step for part in self.parts if part.timeline is None)
        for part in self.parts:
            if part.timeline is not None:
                self._resolve(part, steps.most_common(1)[0][0] if steps else HOUR)

    def _resolve(self, part: Part, fallback_step: int) -> None:
        assert part.timeline is not None
        intervals = part.intervals = part.timeline.resolve(fallback_step)
        starts = intervals.starts
        if intervals.skipped is not None:
            part.jump = str(
                part.timeline.error(
                    int(np.argmax(intervals.skipped)),
                    f"the clocks skip an hour on {spell(starts[intervals.skipped][0], DAY)}, yet "
                    "it has a value. If the file ignores summer time, name its fixed clock too, as "
                    "in --clock UTC+01:00.",
                )
            )
            starts = starts[~intervals.skipped]
            if not starts.size:
                raise InputError(part.jump)
        part.first, part.last = int(starts.min()), int(starts.max())
        if intervals.repeats is not None:
            part.last = max(part.last, int((intervals.starts + intervals.repeats).max()))
        part.starts, part.timeline = self.spool.put(intervals.starts), None
        intervals.starts = intervals.starts[:0].copy()
        if not part.stored:
            self.summary.clock.update(dict.fromkeys(intervals.remarks))
