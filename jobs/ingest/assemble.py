"""Laying one quantity's pieces on the axes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airweft.jobs.errors import InputError
from airweft.jobs.ingest.axes import Axes
from airweft.jobs.ingest.collector import ZERO, Collector, Piece, Quantity
from airweft.jobs.ingest.rivals import Referee, Rows
from airweft.jobs.network.dataset import Flag

_RIVALS_AT_ONCE = 4_000_000
_SKIPPED = "empty rows dropped from the hour that the clocks skip"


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
        # Most tables have one row a cell and no flags. Their gaps need not be sifted out first.
        plain = all(piece.states is ZERO and piece.part.steady for piece in quantity.pieces)
        if not plain or self._fill(cells, self._all_rows(quantity))[0]:
            surplus, filled = self._fill(cells, self._rows(quantity))
            if surplus:
                self._settle(quantity, cells, filled)
        if cells.hours is not None:
            cells.hours[np.isnan(cells.values)] = 0
        return cells

    def _fill(self, cells: Cells, all_rows: Iterator[Rows]) -> tuple[int, int]:
        """Write rows. Say how many of them met a cell that was taken, and how many did not."""
        seen, written = np.zeros(cells.values.size, bool), 0
        for rows in all_rows:
            self._write(cells, rows)
            seen[rows.cell] = True
            written += len(rows.cell)
        filled = int(np.count_nonzero(seen))
        return written - filled, filled

    @staticmethod
    def _write(cells: Cells, rows: Rows) -> None:
        cells.values.reshape(-1)[rows.cell] = rows.value
        if rows.state.ndim or rows.state & np.uint8(255):
            cells.flags.reshape(-1)[rows.cell] = rows.state.astype(np.uint8)
        if cells.hours is not None:
            cells.hours.reshape(-1)[rows.cell] = rows.hours

    def _all_rows(self, quantity: Quantity) -> Iterator[Rows]:
        get, axes = self.collector.spool.get, self.axes
        for part, pieces in groupby(quantity.pieces, lambda piece: piece.part):
            positions = (get(part.starts) - axes.first) // axes.step
            for piece in pieces:
                cell = positions.take(get(piece.stamps))
                if not quantity.site_wide:
                    cell = cell + (axes.station_rows * axes.length).take(get(piece.stations))
                others = map(get, (piece.values, piece.states, piece.instruments, piece.hours))
                yield Rows(
                    *(array.reshape(-1) if array.ndim else array for array in (cell, *others))
                )

    def _rows(self, quantity: Quantity) -> Iterator[Rows]:
        """The rows that have a value or withdraw one, placed rightly around clock changes."""
        repeated: list[pd.DataFrame] = []
        skipped = 0
        for piece, rows in zip(quantity.pieces, self._all_rows(quantity), strict=True):
            part, present = piece.part, ~np.isnan(rows.value)
            invalid = rows.state & np.uint8(Flag.MASKED_INVALID) != 0
            wanted = present | invalid
            if part.intervals.skipped is not None:
                skips = self._by_row(part.intervals.skipped, piece)
                if (skips & present & ~invalid).any():
                    raise InputError(part.jump)
                wanted &= ~skips
                skipped += int(skips.sum())
                self.collector.summary.counts[quantity.name][_SKIPPED] = skipped
            if part.intervals.repeats is not None:
                later = self._by_row(part.intervals.repeats // self.axes.step, piece)
                frame = pd.DataFrame(Rows.joined([rows.where(later > 0)])._asdict())
                order = {"part": id(part), "descending": part.intervals.descending}
                repeated.append(frame.assign(later=later[later > 0], **order))
                wanted &= later == 0
            yield rows if wanted.all() else rows.where(wanted)
        if repeated:
            yield self._unfolded(pd.concat(repeated, ignore_index=True))

    def _by_row(self, by_stamp: NDArray, piece: Piece) -> NDArray:
        stamps = self.collector.spool.get(piece.stamps)
        return np.broadcast_to(by_stamp[stamps], piece.values.shape).ravel()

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

    def _settle(self, quantity: Quantity, cells: Cells, filled: int) -> None:
        """Rewrite the cells that several rows claimed, a range of cells at a time."""
        counts = np.zeros(cells.values.size, np.uint32)
        for rows in self._rows(quantity):
            np.add.at(counts, rows.cell, np.uint32(1))
        contested = counts > 1
        share = -(-len(counts) * _RIVALS_AT_ONCE // int(counts.sum(where=contested)))
        del counts
        rivals = [rows.where(contested[rows.cell]) for rows in self._rows(quantity)]
        referee = Referee(quantity.name, quantity.attrs["units"], self.conflicts)
        for start in range(0, len(contested), share):
            chosen = (
                rows.where((rows.cell >= start) & (rows.cell < start + share)) for rows in rivals
            )
            joined = Rows.joined(list(chosen))
            if len(joined.cell):
                self._write(cells, referee.settle(joined))
        if referee.clashes > max(3, filled // 10) and not self.conflicts:
            raise self._disagreement(quantity, referee)
        for what, count in referee.counts.items():
            self.collector.summary.count(quantity.name, what, count)

    def _disagreement(self, quantity: Quantity, referee: Referee) -> InputError:
        cell, values = referee.example
        station, position = divmod(cell, self.axes.length)
        place = "" if quantity.site_wide else f" at {self.axes.stations[station]}"
        names = list(dict.fromkeys(p.part.name for p in quantity.pieces if not p.part.stored))
        return InputError(
            f"{', '.join(names[:3])}{', …' * (len(names) > 3)}: rows disagree on {quantity.name} "
            f"at {referee.clashes:,} times; for {self.axes.spell(position)}{place} they give "
            f"{' and '.join(f'{value:g}' for value in values)}. If a column tells them apart, "
            "name it with --station-column or --time-column. Otherwise pass --conflicts mean, "
            "first or last."
        )
