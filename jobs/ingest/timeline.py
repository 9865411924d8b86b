"""From all the stamps of one table to the starts of intervals, in UTC where the zone is known."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airweft.jobs.errors import InputError
from airweft.jobs.ingest import limits, zones
from airweft.jobs.ingest.dates import DAY, NO_OFFSET, ORDERS, UNREADABLE
from airweft.jobs.ingest.stamps import Stamps
from airweft.jobs.ingest.table import Index, first_positions
from airweft.jobs.network.dataset import spell_step

HOUR = 3600
_STEPS = (HOUR, 1800, 1200, 900, 600, 300, 120, 60)
_JITTER = 90  # seconds
_FIRST_DAY = int(np.datetime64(f"{limits.FIRST_YEAR}-01-01").astype(np.int64))
_LAST_DAY = int(np.datetime64(f"{limits.LAST_YEAR}-12-31").astype(np.int64))
_NO_DAY = 2**16 - 1

Seconds = NDArray[np.int64]


def spell(seconds: int, step: int = 0) -> str:
    return f"{pd.Timestamp(int(seconds), unit='s'):%Y-%m-%d{'' if step == DAY else ' %H:%M'}}"


@dataclass
class Convention:
    """What is known of a table's stamps before they are read."""

    clock: str | None = None  # the zone of stamps that have no offset
    local_zone: str | None = None
    stamp: str | None = None
    date_order: str | None = None
    usual_order: str | None = None
    step: int | None = None
    checked: bool = False  # the times are a network's, so none is mistyped


@dataclass
class Intervals:
    """The start of the interval for each of a timeline's stamps."""

    starts: Seconds
    step: int
    zoned: bool = False
    local_zone: str | None = None
    repeats: Seconds | None = None  # how much later a stamp comes again as the clocks go back
    skipped: NDArray[np.bool_] | None = None  # stamps that the clocks jump over
    descending: bool = False
    remarks: list[str] = field(default_factory=list)


@dataclass
class Timeline:
    """Collects a table's distinct stamps batch by batch, and numbers them."""

    name: str
    convention: Convention
    local_offsets: Counter[int] = field(default_factory=Counter)
    named_zones: set[str] = field(default_factory=set)  # from a column of zones
    _known: pd.Index = field(default_factory=lambda: pd.Index([], dtype=np.int64))
    _first_rows: list[Seconds] = field(default_factory=list)
    _counts: Seconds = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self._known)

    def error(self, stamp: int, problem: str) -> InputError:
        return InputError(f"{self.name}, row {np.concatenate(self._first_rows)[stamp]}: {problem}")

    def add(self, stamps: Stamps, index: Index, rows: Seconds) -> Index:
        """Number the stamps of a batch whose rows are `stamps[index]`."""

        def first_rows() -> Seconds:
            return rows[first_positions(index, len(stamps))]

        packed = self._packed(stamps, first_rows)
        numbers = self._known.get_indexer(packed)
        if (new := np.flatnonzero(numbers < 0)).size:
            positions, unseen = pd.factorize(packed[new])  # two spellings may be one stamp
            numbers[new] = len(self._known) + positions
            self._known = self._known.append(pd.Index(unseen))
            self._first_rows.append(first_rows()[new[first_positions(positions, len(unseen))]])
        numbered = numbers.astype(np.min_scalar_type(len(self._known)))[index]
        counts = np.bincount(numbered, minlength=len(self._known))
        counts[: len(self._counts)] += self._counts
        self._counts = counts
        return numbered

    def _packed(self, stamps: Stamps, rows: Callable[[], Seconds]) -> Seconds:
        """One integer a stamp: its day read either way (16 bits each), clock (17), offset (11)."""
        order = self.convention.date_order
        either = [ORDERS.index(order)] if order else [0, 1]
        dates = stamps.dates.T[either if stamps.dates.shape[1] > 1 else [0]]
        days = dates // DAY - _FIRST_DAY
        usable = (days >= 0) & (days <= _LAST_DAY - _FIRST_DAY)
        if (bad := np.flatnonzero(~(usable[0] | usable[-1]))).size:
            date = dates[:, bad[0]].max()
            problem = (
                f"the date cannot be read as {order or 'day or month first'}. Check --date-order."
                if date == UNREADABLE
                else f"the year of {np.datetime64(int(date), 's').astype('M8[D]')} is outside "
                f"{limits.FIRST_YEAR} to {limits.LAST_YEAR}. Correct it."
            )
            raise InputError(f"{self.name}, row {rows()[bad[0]]}: {problem}")
        days = np.where(usable, days, _NO_DAY)
        offset = np.where(stamps.offset == NO_OFFSET, 0, stamps.offset // 60 + 1024)
        return days[0] << 44 | days[-1] << 28 | (stamps.clock + 1) << 11 | offset

    def resolve(self, fallback_step: int = HOUR) -> Intervals:
        packed, remarks = self._known.to_numpy(), list[str]()
        days = self._settled_days(packed >> 44, packed >> 28 & _NO_DAY, remarks) + _FIRST_DAY
        clock = (packed >> 11 & 2**17 - 1) - 1
        offset = np.where(packed & 2047, ((packed & 2047) - 1024) * 60, NO_OFFSET)
        wall = days * DAY + np.maximum(clock, 0)
        if not self.convention.checked:
            self._refuse_stray_years(days)
        self._adopt_named_zone(offset)
        ending = self._ending(clock)
        if (offset != NO_OFFSET).all() and (zone := self.convention.local_zone):
            local = zones.to_wall(wall - offset, zone)
            if len(self) > 1 and not (local % DAY).any():  # local midnights, written in UTC
                wall = local
        step = self.convention.step or self._step(wall, clock, fallback_step)
        if step == DAY:
            shifted = wall - _JITTER * (ending & (clock >= 0))
            return Intervals(
                shifted // DAY * DAY, DAY, False, self.convention.local_zone, remarks=remarks
            )
        snapped = wall - _deviation(wall, step)
        if (far := np.flatnonzero(np.abs(wall - snapped) > _tolerance(step))).size:
            raise self.error(
                far[0],
                f"{spell(wall[far[0]])} is off the {spell_step(step)} steps of the other rows. "
                "Correct or remove the row.",
            )
        if (snapped != wall).any():
            remarks.append("stamps that were some seconds off are rounded")
        remarks.append(f"stamps mark the {'end' if ending else 'start'} of each interval")
        intervals = self._placed(snapped, offset, step, step * ending)
        if step == HOUR and not self.convention.step and (longer := _several_hours(intervals)):
            intervals = self._placed(snapped, offset, longer, longer * ending)
        intervals.descending = bool(np.sign(np.diff(wall)).sum() < 0)
        intervals.remarks += remarks
        return intervals

    def _adopt_named_zone(self, offset: Seconds) -> None:
        convention = self.convention
        if len(self.named_zones) == 1:
            convention.local_zone = convention.local_zone or min(self.named_zones)
            convention.clock = convention.clock or min(self.named_zones)
        elif self.named_zones and not convention.clock and (offset == NO_OFFSET).any():
            raise InputError(
                f"{self.name} has rows in {' and '.join(sorted(self.named_zones)[:3])}. Give each "
                "zone a file of its own, or write the stamps with their offsets."
            )

    def _settled_days(
        self, day_first: Seconds, month_first: Seconds, remarks: list[str]
    ) -> Seconds:
        if (day_first == month_first).all():
            return day_first
        readings = {"dmy": day_first, "mdy": month_first}
        fails = {order: np.flatnonzero(days == _NO_DAY) for order, days in readings.items()}
        possible = [order for order in readings if not fails[order].size]
        if not possible:
            rarer, other = sorted(fails.values(), key=len)
            raise self.error(
                rarer[0],
                "day and month are the other way round from row "
                f"{np.concatenate(self._first_rows)[other[0]]}. Write all dates in one order.",
            )
        order = possible[0] if len(possible) == 1 else self.convention.usual_order
        if order is None:
            at = int(np.argmax(day_first != month_first))
            one, two = (spell((days[at] + _FIRST_DAY) * DAY, DAY) for days in readings.values())
            raise self.error(
                at,
                f"the date could be {one} or {two}, and no other row settles whether day or month "
                "comes first. Pass --date-order dmy or --date-order mdy.",
            )
        remarks.append(f"dates are {'day' if order == 'dmy' else 'month'} first")
        return readings[order]

    def _refuse_stray_years(self, days: Seconds) -> None:
        """A day or two that lie years from all the rest have a mistyped year."""
        seen = np.flatnonzero(np.bincount(days - _FIRST_DAY)) + _FIRST_DAY
        gaps = np.diff(seen)
        for at in np.flatnonzero(gaps > 400):
            for stray, others in (
                (seen[at + 1 :], seen[: at + 1]),
                (seen[: at + 1], seen[at + 1 :]),
            ):
                apart = np.isin(days, stray) if len(stray) <= 3 else np.ones(len(days), bool)
                few = self._counts[apart].sum() * 3 <= self._counts[~apart].sum()
                if few or (len(stray) <= min(3, len(others)) and gaps[at] > 3650):
                    first = int(np.argmax(apart))
                    raise self.error(
                        first,
                        f"{spell(days[first] * DAY, DAY)} lies {gaps[at] / 365.25:.1f} years from "
                        "the other rows. Correct its year, or put it in a file of its own.",
                    )

    def _ending(self, clock: Seconds) -> bool:
        """Hours that run from 1 to 24, or that all end in :59, name the end of the hour."""
        if self.convention.stamp:
            return self.convention.stamp == "end"
        has_midnight = ((clock >= 0) & (clock <= _JITTER)).any()
        return bool(((clock >= DAY).any() and not has_midnight) or (
            (clock % HOUR == HOUR - 60).all() and (clock < DAY - 60).any()
        ))  # fmt: skip

    def _step(self, wall: Seconds, clock: Seconds, fallback: int) -> int:
        """The longest step on which nearly all stamps lie."""
        if (clock < 0).all():
            return DAY
        if len(self) == 1:
            return fallback
        daily = np.abs(_deviation(wall, DAY)) <= _JITTER
        at_midnight = (np.abs((wall + _JITTER) % DAY) <= 2 * _JITTER).all()
        if daily.all() and np.ptp(wall) > HOUR and (at_midnight or len(self) >= 5):
            return DAY
        if daily.mean() > 0.9 and len(self) > 30:
            raise self.error(
                int(np.argmin(daily)),
                "the other rows are daily, but this one has another time of day. Correct it, or "
                "put finer data in a file of its own.",
            )
        fits = (s for s in _STEPS if (np.abs(_deviation(wall, s)) <= _tolerance(s)).mean() >= 0.75)
        return next(fits, _STEPS[-1])

    def _placed(self, wall: Seconds, offset: Seconds, step: int, shift: int) -> Intervals:
        local = self.convention.local_zone
        clock = self.convention.clock or local
        given = offset != NO_OFFSET
        if self.local_offsets:
            local = local or zones.offset_name(self.local_offsets.most_common(1)[0][0])
        if given.all():
            standard = zones.offset_name(int(offset.min()))
            remark = "the stamps carry their offset from UTC"
            return Intervals(wall - offset - shift, step, True, local or standard, remarks=[remark])
        if not clock:
            if given.any():
                raise self.error(
                    int(np.argmin(given)),
                    "this stamp has no offset from UTC, while others do. Pass --timezone.",
                )
            return Intervals(wall - shift, step)
        # Around a clock change, some files write the end of an hour on the old clock, some the new.
        readings = [(early, *zones.to_utc(wall - early, clock)) for early in {0, shift}]
        early, utc, repeats, skipped = max(
            readings, key=lambda r: (-self._counts[r[3]].sum(), self._counts[r[2] > 0].sum(), -r[0])
        )
        starts = np.where(given, wall - offset - shift, utc + early - shift)
        repeats, skipped = repeats * ~given, skipped & ~given
        return Intervals(
            starts, step, True, local or clock,
            repeats if repeats.any() else None, skipped if skipped.any() else None,
            remarks=[f"the clock is {clock}"],
        )  # fmt: skip


def _several_hours(hourly: Intervals) -> int | None:
    """The step of three-hourly data and the like, given enough stamps to rule out chance."""
    if len(hourly.starts) < 24 or (hourly.starts[:24] - hourly.starts[0] == HOUR).any():
        return None
    gaps = np.diff(np.unique(hourly.starts))
    step = int(np.gcd.reduce(gaps))
    return step if HOUR < step < DAY and not DAY % step and (gaps == step).mean() > 0.75 else None


def _tolerance(step: int) -> int:
    return 30 if step == 60 else min(_JITTER, step // 5)


def _deviation(wall: Seconds, step: int) -> Seconds:
    """How far each stamp is from the nearest step. Steps may start at any five minutes."""
    phase = np.bincount((wall + 150) % step // 300).argmax() * 300 if step > 300 else 0
    return (wall - phase + step // 2) % step - step // 2
