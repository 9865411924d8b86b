"""Laying one quantity's pieces on the axes, and settling rows that compete for a cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airweft.jobs.errors import InputError
from airweft.jobs.ingest import standing
from airweft.jobs.ingest.axes import Axes
from airweft.jobs.ingest.cleaning import out_of_range
from airweft.jobs.ingest.collector import Collector, Part, Quantity
from airweft.jobs.network.dataset import Flag

_INVALID = Flag.MASKED_INVALID.value


class Rows(NamedTuple):
    cell: NDArray  # station × length + time
    value: NDArray
    state: NDArray
    instrument: NDArray
    hours: NDArray

    def where(self, chosen: NDArray[np.bool_]) -> "Rows":
        return Rows(*(array[chosen] if array.ndim else array for array in self))

    def frame(self) -> pd.DataFrame:
        columns = np.broadcast_arrays(
            self.cell, self.value, self.state.astype(np.uint16), *self[3:]
        )
        return pd.DataFrame(dict(zip(self._fields, columns, strict=True)))


class Cells(NamedTuple):
    """Arrays of (station, time). A site-wide series has one row."""

    values: NDArray[np.float64]
    flags: NDArray[np.uint8]
    hours: NDArray[np.float64] | None


@dataclass
class Assembler:
    collector: Collector
    axes: Axes
    conflicts: str | None

    def cells(self, quantity: Quantity) -> Cells:
        shape = (1 if quantity.site_wide else len(self.axes.stations), self.axes.length)
        cells = Cells(
            np.full(shape, np.nan),
            np.zeros(shape, np.uint8),
            np.full(shape, np.nan) if quantity.has_hours else None,
        )
        seen, written = np.zeros(cells.values.size, bool), 0
        for rows in self._rows(quantity):
            self._write(cells, rows)
            seen[rows.cell] = True
            written += len(rows.cell)
        filled = int(np.count_nonzero(seen))
        if written > filled:
            counts = np.zeros(len(seen), np.uint32)
            for rows in self._rows(quantity):
                np.add.at(counts, rows.cell, np.uint32(1))
            rivals = [rows.where(counts[rows.cell] > 1).frame() for rows in self._rows(quantity)]
            del counts
            self._write(
                cells, self._settled(quantity, pd.concat(rivals, ignore_index=True), filled)
            )
        if cells.hours is not None:
            cells.hours[np.isnan(cells.values)] = 0
        return cells

    @staticmethod
    def _write(cells: Cells, rows: Rows) -> None:
        cells.values.reshape(-1)[rows.cell] = rows.value
        if rows.state.ndim or rows.state & np.uint8(255):
            cells.flags.reshape(-1)[rows.cell] = rows.state.astype(np.uint8)
        if cells.hours is not None:
            cells.hours.reshape(-1)[rows.cell] = rows.hours

    def _rows(self, quantity: Quantity) -> Iterator[Rows]:
        """The rows that have a value, or that withdraw one."""
        get, axes = self.collector.spool.get, self.axes
        part: Part | None = None
        repeated: list[pd.DataFrame] = []
        for piece in quantity.pieces:
            if piece.part is not part:
                part = piece.part
                positions = (get(part.starts) - axes.first) // axes.step
            stamps, values = get(piece.stamps), get(piece.values)
            offsets = (
                0 if quantity.site_wide else axes.station_rows[get(piece.stations)] * axes.length
            )
            arrays = (
                positions[stamps] + offsets,
                values,
                get(piece.states),
                get(piece.instruments),
                get(piece.hours),
            )
            rows = Rows(*(array.reshape(-1) if array.ndim else array for array in arrays))
            wanted = ~np.isnan(rows.value)
            invalid = rows.state & np.uint8(_INVALID) != 0
            if (skipped := part.intervals.skipped) is not None:
                skips = np.broadcast_to(skipped[stamps], values.shape).ravel()
                if (skips & wanted & ~invalid).any():
                    raise InputError(part.jump)
                wanted, invalid = wanted & ~skips, invalid & ~skips
                self.collector.summary.note(
                    "Empty rows in the hour that the clocks skip", part.name
                )
            wanted = wanted | invalid if invalid.ndim else wanted
            if (repeats := part.intervals.repeats) is not None:
                later = np.broadcast_to(repeats[stamps] // axes.step, values.shape).ravel()
                frame = rows.where(later > 0).frame()
                repeated.append(
                    frame.assign(
                        later=later[later > 0], part=id(part), descending=part.intervals.descending
                    )
                )
                wanted = wanted & (later == 0)
            yield rows if wanted.all() else rows.where(wanted)
        if repeated:
            yield self._unfolded(pd.concat(repeated, ignore_index=True))

    def _unfolded(self, rows: pd.DataFrame) -> Rows:
        """When clocks go back, a stamp's first row is the earlier hour and the next the later."""
        rows = pd.concat([rows[~rows.descending], rows[rows.descending][::-1]], ignore_index=True)
        rows["seen"] = rows.value.fillna(np.inf)
        stamp = ["part", "cell", "instrument"]
        differs = rows.seen != rows.groupby(stamp).seen.transform("first")
        alike = rows.groupby(stamp).seen.transform("nunique") == 1
        last_of_several = rows.duplicated(stamp) & ~rows.duplicated(stamp, keep="last")
        rows["cell"] += rows.later * (differs | (alike & last_of_several))
        rows = rows[rows.value.notna()]
        return Rows(*(rows[name].to_numpy() for name in Rows._fields))

    def _settled(self, quantity: Quantity, rows: pd.DataFrame, filled: int) -> Rows:
        """Keep the best-standing rows, merge equal ones, resolve conflicts, average instruments."""
        name, count = quantity.name, self.collector.summary.count
        impossible = out_of_range(name, quantity.attrs["units"], rows.value.to_numpy())
        penalty = rows.state // 256 + impossible * (standing.IMPOSSIBLE // 256)
        best = penalty == penalty.groupby(rows.cell).transform("min")
        stored = rows.state & standing.STORED != 0
        kept = rows.value.where(best).groupby(rows.cell).transform("first")
        same = (rows.value == kept) | (rows.value.isna() & kept.isna())
        count(name, "stored values revised", (~best & stored & ~same).sum())
        count(name, "rows that gave way to better ones", (~best & ~stored & ~same).sum())
        rows = rows[best]
        monitor = ["cell", "instrument"]
        unique = rows.drop_duplicates(
            [*monitor, "value"], keep="last" if self.conflicts == "last" else "first"
        )
        count(name, "identical rows merged", len(rows) - len(unique) + (~best & same).sum())
        clash = unique.duplicated(monitor, keep=False) & (unique.state & _INVALID == 0)
        if (clashes := unique.cell[clash].nunique()) > max(3, filled // 10) and not self.conflicts:
            raise self._disagreement(quantity, unique[clash], clashes)
        count(name, f"conflicts settled by the {self.conflicts or 'mean'}", clashes)
        unique = unique.assign(state=unique.state | clash.astype(np.uint16) * Flag.SUSPECT.value)
        if name == "wd":  # so that 350° and 10° meet at north
            base = unique.groupby("cell").value.transform("first")
            unique["value"] = base + (unique.value - base + 180) % 360 - 180
        by_monitor = unique.groupby(monitor).value.agg(self.conflicts or "mean").groupby("cell")
        count(name, "means of several instruments", (by_monitor.size() > 1).sum())
        values = by_monitor.mean()
        states = np.zeros(len(values), np.uint16)
        np.bitwise_or.at(
            states, values.index.get_indexer(unique.cell), unique.state.to_numpy(np.uint16)
        )
        hours = rows.groupby("cell").hours.max().to_numpy()
        means = values.where(values.between(0, 360), values % 360) if name == "wd" else values
        return Rows(values.index.to_numpy(), means.to_numpy(), states, states, hours)

    def _disagreement(self, quantity: Quantity, rows: pd.DataFrame, count: int) -> InputError:
        station, position = divmod(int(rows.cell.iloc[0]), self.axes.length)
        values = rows.value[rows.cell == rows.cell.iloc[0]].head(3)
        place = "" if quantity.site_wide else f" at {self.axes.stations[station]}"
        names = list(dict.fromkeys(p.part.name for p in quantity.pieces if not p.part.stored))
        return InputError(
            f"{', '.join(names[:3])}{', …' * (len(names) > 3)}: rows disagree on {quantity.name} "
            f"at {count:,} times; for {self.axes.spell(position)}{place} they give "
            f"{' and '.join(f'{value:g}' for value in values)}. If a column tells them apart, "
            "name it with --station-column or --time-column. Otherwise pass --conflicts mean, "
            "first or last."
        )
