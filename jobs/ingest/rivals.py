"""The rule for rows that claim the same station, quantity and time."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airweft.jobs.ingest import standing
from airweft.jobs.ingest.cleaning import out_of_range
from airweft.jobs.network.dataset import Flag


class Rows(NamedTuple):
    """All but the first two may be scalars that hold for every row."""

    cell: NDArray  # station × length + time
    value: NDArray
    state: NDArray
    instrument: NDArray
    hours: NDArray

    def where(self, chosen: NDArray) -> "Rows":
        return Rows(*(array[chosen] if array.ndim else array for array in self))

    @staticmethod
    def joined(parts: list["Rows"]) -> "Rows":
        full = (np.broadcast_arrays(*rows) for rows in parts)
        rows = Rows(*map(np.concatenate, zip(*full, strict=True)))
        return rows._replace(state=rows.state.astype(np.uint16))


class _Groups:
    """Runs of equal keys in sorted rows."""

    def __init__(self, *keys: NDArray) -> None:
        self.is_first = np.ones(len(keys[0]), bool)
        self.is_first[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
        self.starts = np.flatnonzero(self.is_first)
        self.sizes = np.diff(self.starts, append=len(self.is_first))

    def spread(self, per_group: NDArray) -> NDArray:
        return np.repeat(per_group, self.sizes)

    def mean(self, values: NDArray) -> NDArray:
        return np.add.reduceat(values, self.starts) / self.sizes


@dataclass
class Referee:
    """Keeps the best-standing rows, merges equal ones, resolves conflicts, averages instruments."""

    quantity: str
    unit: str
    conflicts: str | None
    counts: Counter[str] = field(default_factory=Counter)
    clashes: int = 0
    example: tuple[int, list[float]] = (0, [])

    def settle(self, rows: Rows) -> Rows:
        """One row for each cell. `rows` are in the order in which they were read."""
        rows = self._best(rows.where(np.lexsort((rows.instrument, rows.cell))))
        cells = _Groups(rows.cell)
        if self.quantity == "wd":  # so that 350° and 10° meet at north
            base = cells.spread(rows.value[cells.starts])
            rows = rows._replace(value=rows.value - 360 * np.round((rows.value - base) / 360))
        monitors = self._by_monitor(rows)
        shared = _Groups(monitors.cell)
        self.counts["means of several instruments"] += int((shared.sizes > 1).sum())
        values = shared.mean(monitors.value)
        if self.quantity == "wd":
            values = np.where(
                (shared.sizes > 1) | (values < 0) | (values > 360), values % 360, values
            )
        states = np.bitwise_or.reduceat(monitors.state, shared.starts)
        hours = np.fmax.reduceat(rows.hours, cells.starts)
        return Rows(rows.cell[cells.starts], values, states, np.zeros(()), hours)

    def _best(self, rows: Rows) -> Rows:
        cells = _Groups(rows.cell)
        impossible = out_of_range(self.quantity, self.unit, rows.value)
        penalty = (rows.state | impossible * standing.IMPOSSIBLE) >> 8
        best = penalty == cells.spread(np.minimum.reduceat(penalty, cells.starts))
        winner = cells.spread(np.fmax.reduceat(np.where(best, rows.value, np.nan), cells.starts))
        same = (rows.value == winner) | (np.isnan(rows.value) & np.isnan(winner))
        stored = rows.state & standing.STORED != 0
        self.counts["stored values revised"] += int((~best & ~same & stored).sum())
        self.counts["rows that gave way to better ones"] += int((~best & ~same & ~stored).sum())
        self.counts["identical rows merged"] += int((~best & same).sum())
        return rows.where(best)

    def _by_monitor(self, rows: Rows) -> Rows:
        """One row for each cell and instrument."""
        monitors = _Groups(rows.cell, rows.instrument)
        result = rows.where(monitors.starts + (monitors.sizes - 1) * (self.conflicts == "last"))
        low, high = (f.reduceat(rows.value, monitors.starts) for f in (np.fmin, np.fmax))
        clash = low < high
        merged = int((monitors.sizes - 1)[~clash].sum())
        if clash.any():
            rivals = rows.where(monitors.spread(clash))
            rivals = rivals.where(np.lexsort((rivals.value, rivals.instrument, rivals.cell)))
            unique = rivals.where(_Groups(rivals.cell, rivals.instrument, rivals.value).is_first)
            merged += len(rivals.cell) - len(unique.cell)
            if self.conflicts in (None, "mean"):
                result.value[clash] = _Groups(unique.cell, unique.instrument).mean(unique.value)
        self.counts["identical rows merged"] += merged
        clash &= result.state & Flag.MASKED_INVALID.value == 0
        if count := int(clash.sum()):
            at = int(np.argmax(clash))
            self.example = self.example if self.clashes else (result.cell[at], [low[at], high[at]])
            self.clashes += count
            self.counts[f"conflicts settled by the {self.conflicts or 'mean'}"] += count
        states = np.bitwise_or.reduceat(rows.state, monitors.starts)
        return result._replace(state=states | clash * np.uint16(Flag.SUSPECT))
