"""Dealing the time axis into training, validation and test rows.

With five folds the shares are 70, 10 and 20%: a fold tests one part in `folds`, and validates on
an eighth of the rest.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

Protocol = Literal["blocked", "rolling", "paper"]

_VALIDATION_SHARE = 1 / 8
_BLOCK_DAYS = 28
_OUTAGE_DAYS = 7


@dataclass(frozen=True)
class Fold:
    """Sorted row numbers on the time axis."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


class Splits:
    """The folds of one target, whose value is known in the rows marked `usable`.

    `gap` rows separate training from validation rows, and both from test rows. Folds are dealt on
    the time axis less the target's outages of over a week, and then masked. So targets without
    such outages get the same folds.
    """

    def __init__(
        self,
        usable: np.ndarray,
        protocol: Protocol,
        *,
        folds: int,
        gap: int,
        rows_per_day: int,
        seed: int,
    ) -> None:
        self._usable, self._protocol, self._folds, self._seed = usable, protocol, folds, seed
        self._gap = 0 if protocol == "paper" else gap
        window = _OUTAGE_DAYS * rows_per_day // 2 * 2 + 3
        # Widening the usable rows and narrowing them again closes the short holes.
        widened = maximum_filter1d(np.pad(usable, window, constant_values=True), window)
        self._axis = np.flatnonzero(minimum_filter1d(widened, window)[window:-window])
        rows = len(self._axis)
        # The number of parts that are dealt, which bounds the degrees of freedom of a test.
        self.blocks = {
            "blocked": max(rows // (_BLOCK_DAYS * rows_per_day), 2 * folds),
            "rolling": folds,
            "paper": max(rows, 2 * folds),
        }[protocol]
        self.block_days = rows / self.blocks / rows_per_day
        self._block_of_row = np.arange(rows) * self.blocks // max(rows, 1)

    def fold(self, repeat: int, fold: int) -> Fold:
        """One fold. Within a repeat, no row is tested twice."""
        random = np.random.default_rng([self._seed, repeat])
        if self._protocol == "rolling":
            # Each repeat starts testing at another point, so that it is not the same fit again.
            cuts = np.linspace(random.uniform(0.5, 0.6), 1, self._folds + 1) * len(self._axis)
            return self._in_order(round(cuts[fold]), round(cuts[fold + 1]))
        order = random.permutation(self.blocks)
        test = order[fold :: self._folds]
        return self._dealt(test, np.random.default_rng([self._seed, repeat, fold + 1]))

    def final(self) -> Fold:
        """For the model that is kept: no test rows, and validation rows to stop early on."""
        if self._protocol == "rolling":
            return self._in_order(len(self._axis), len(self._axis))
        return self._dealt(np.empty(0, int), np.random.default_rng([self._seed, 0, 2**31]))

    def _dealt(self, test: np.ndarray, random: np.random.Generator) -> Fold:
        rest = np.delete(np.arange(self.blocks), test)
        valid = random.choice(rest, max(1, round(len(rest) * _VALIDATION_SHARE)), replace=False)
        roles = np.zeros(self.blocks, np.int8)
        roles[valid], roles[test] = 1, 2
        role = roles[self._block_of_row]
        return self._separated(*(self._axis[role == part] for part in range(3)))

    def _in_order(self, start: int, stop: int) -> Fold:
        trained = round(start * (1 - _VALIDATION_SHARE))
        # Give the validation rows back what the gap before the test rows takes from them.
        trained = max(trained - self._gap, 0)
        return self._separated(*np.split(self._axis[:stop], [trained, start]))

    def _separated(self, train: np.ndarray, valid: np.ndarray, test: np.ndarray) -> Fold:
        free = self._usable.copy()
        parts = []
        for rows in (test, valid, train):
            parts.append(rows[free[rows]])
            taken = np.zeros(len(free), bool)
            taken[rows] = True
            free &= ~maximum_filter1d(taken, 2 * self._gap + 1, mode="constant")
        return Fold(*reversed(parts))


def rows_needed(folds: int, gap: int) -> int:
    """The fewest usable rows with which a block outlasts the gaps on both its sides."""
    return 2 * folds * (2 * gap + 4)
