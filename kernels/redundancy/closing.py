"""The order in which to close monitors: at each step, the least error for the cost saved."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from airweft.kernels.device import Array, Device
from airweft.kernels.redundancy.rebuild import Regressions
from airweft.kernels.scalar import LOW_32, pack, packed_index
from airweft.kernels.team import add_to, barrier, kernel, lane, lanes, portable, team_max

NOBODY = -(2**63) + 1


class Rules(NamedTuple):
    """Each of the n targets has a cost, a bound on its error, and a place in some groups."""

    costs: np.ndarray  # (n,)
    bounds: np.ndarray  # (n,)
    groups: np.ndarray  # (n, G)
    quotas: np.ndarray  # how many of each group may close


@portable
def _charge(
    user: int, slot: int, sign: int, fit: tuple, bounds: Array, state: tuple[Array, ...]
) -> None:
    """Add or take back what a closed `user` would suffer from losing one donor."""
    donors, inverse, slopes, error = fit
    closed, harm, vetoes = state
    donor = donors[user, slot]
    if closed[user] and donor >= 0 and not closed[donor]:
        rise = slopes[user, slot] * slopes[user, slot] / inverse[user, slot, slot]
        add_to(harm, donor, sign * rise)
        if error[user] + rise > bounds[user]:
            add_to(vetoes, donor, sign)


@kernel(team=512)
def _close_in_turn(
    task: int,
    fit: tuple,
    rules: tuple,
    starts: Array,
    uses: Array,
    state: tuple[Array, ...],
    order: Array,
) -> None:
    donors, inverse, slopes, error = fit
    costs, bounds, groups, quotas = rules
    closed, harm, vetoes = state
    width = donors.shape[1]
    for step in range(len(order)):
        best = np.int64(NOBODY)
        for monitor in range(lane(), len(order), lanes()):
            if not closed[monitor] and not vetoes[monitor] and error[monitor] <= bounds[monitor]:
                key = pack(-(error[monitor] + harm[monitor]) / costs[monitor], LOW_32 - monitor)
                if key > best:
                    room = True
                    for group in range(groups.shape[1]):
                        room = room and quotas[groups[monitor, group]] > 0
                    best = key if room else best
        best = team_max(best)
        if best == NOBODY:
            return
        chosen = LOW_32 - packed_index(best)
        first, places = starts[chosen], (starts[chosen + 1] - starts[chosen]) * width
        for place in range(lane(), places, lanes()):
            _charge(uses[first + place // width, 0], place % width, -1, fit, bounds, state)
        barrier()
        if lane() == 0:
            order[step], closed[chosen] = chosen, 1
            for group in range(groups.shape[1]):
                quotas[groups[chosen, group]] -= 1
        barrier()
        # Take the donor out of each regression that has it: a rank-one change to the inverse.
        for place in range(lane(), places, lanes()):
            user, lost = uses[first + place // width, 0], uses[first + place // width, 1]
            slot, pivots = place % width, inverse[user, lost]
            if slot == lost:
                error[user] += slopes[user, lost] * slopes[user, lost] / pivots[lost]
            elif donors[user, slot] < 0 or not closed[donors[user, slot]]:
                row = inverse[user, slot]
                share = row[lost] / pivots[lost]
                slopes[user, slot] -= share * slopes[user, lost]
                for other in range(width):
                    row[other] -= share * pivots[other]
        barrier()
        for place in range(lane(), places, lanes()):
            _charge(uses[first + place // width, 0], place % width, 1, fit, bounds, state)
        for slot in range(lane(), width, lanes()):
            _charge(chosen, slot, 1, fit, bounds, state)
        barrier()


def closing_order(
    device: Device, fit: Regressions, targets: np.ndarray, rules: Rules
) -> np.ndarray:
    """Some of `targets`, the monitors that `fit` rebuilds, in the order of their closing.

    Closing j costs its own error plus βᵢⱼ²/Pⱼⱼ for each closed i that leans on it. It is barred if
    that takes any error past its bound, or if one of its groups has no quota left.
    """
    xp, count, donors = device.xp, len(targets), device.get(fit.donors)
    if not count:
        return targets
    # Donors by their place among the targets; those that can never close become −1.
    places = np.full(max(donors.max(), targets.max()) + 2, -1)
    places[targets] = np.arange(count)
    donors = places[donors]
    uses = np.argwhere(donors >= 0)
    uses = uses[np.argsort(donors[donors >= 0], kind="stable")]
    starts = np.searchsorted(donors[uses[:, 0], uses[:, 1]], np.arange(count + 1))
    order = xp.full(count, -1, np.int64)
    _close_in_turn(
        device,
        1,
        (device.put(donors, np.int64), fit.inverse.copy(), fit.slopes.copy(), fit.error.copy()),
        (
            device.put(rules.costs / rules.costs.max(), np.float64),
            device.put(rules.bounds, np.float64),
            device.put(rules.groups, np.int64),
            device.put(rules.quotas.copy(), np.int64),
        ),
        device.put(starts, np.int64),
        device.put(np.vstack([uses, [0, 0]]), np.int64),  # never empty, which CUDA would refuse
        (xp.zeros(count, np.uint8), xp.zeros(count), xp.zeros(count, np.int32)),
        order,
    )
    steps = device.get(order)
    return targets[steps[steps >= 0]]
