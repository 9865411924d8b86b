"""Kernel functions of dot products, and their weighted sums in tiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from airweft.kernels.device import Array, Device
from airweft.kernels.scalar import HALF, ONE, TWO, ZERO, larger, smaller
from airweft.kernels.team import SERIAL, kernel, lane, lanes, portable

# A kernel function is a degree and a gain γ: (1 + γ·x·z)^degree, or exp(−γ‖x − z‖²) for degree 0.
GAUSSIAN = 0
LOG2_E = np.float32(1 / np.log(2))
# 2^f on [-½, ½], to two parts in ten million.
C1, C2, C3, C4, C5 = np.array([0.69314718, 0.24022107, 0.05550327, 0.00967604, 0.00134004], "f4")
# Smaller values would soon be subnormal, which is slow.
LEAST_EXPONENT = np.float32(-60)
SLAB, CHUNK = 256, 512


@portable
def decay(amount: Any) -> Any:
    """exp(−amount) for amount ≥ 0, in plain arithmetic so that the CPU's loops vectorise."""
    power = larger(smaller(-amount * LOG2_E, ZERO), LEAST_EXPONENT)
    whole = np.int32(power - HALF)
    part = power - np.float32(whole)
    series = ONE + part * (C1 + part * (C2 + part * (C3 + part * (C4 + part * C5))))
    return series * np.int32((whole + 127) << 23).view(np.float32)


@portable
def kernel_value(degree: Any, gain: Any, dot: Any, norm: Any, other_norm: Any) -> Any:
    if degree == GAUSSIAN:
        return decay(gain * (norm + other_norm - TWO * dot))
    base = ONE + gain * dot
    return base * (base if degree > 1 else ONE) * (base if degree > 2 else ONE)


@kernel(team=CHUNK)
def _add_terms(
    task: int,
    dots: Array,
    norms: Array,
    centre_norms: Array,
    degrees: Array,
    gains: Array,
    coefficients: Array,
    first: int,
    sums: Array,
) -> None:
    """Add one machine's terms for a slab of centres and a chunk of rows to that slab's sums."""
    slabs, machines = sums.shape[0], sums.shape[1]
    machine, slab = task % machines, task // machines % slabs
    start = task // (slabs * machines) * CHUNK
    degree, gain, own_norms = degrees[machine], gains[machine], norms[start : start + CHUNK]
    part = slice(slab * SLAB, (slab + 1) * SLAB)
    own_dots, others = dots[part], centre_norms[first:][part]
    for output in range(coefficients.shape[2]):
        weights = coefficients[machine, first:][part, output]
        totals = sums[slab, machine, output, start:]
        # Most weights are zero. The CPU vectorises over rows; a GPU thread keeps its row's total.
        if SERIAL:
            for centre in range(len(own_dots)):
                weight, norm, products = weights[centre], others[centre], own_dots[centre, start:]
                for row in range(len(own_norms) if weight != 0 else 0):
                    value = kernel_value(degree, gain, products[row], norm, own_norms[row])
                    totals[row] += weight * value
        else:
            for row in range(lane(), len(own_norms), lanes()):
                total, norm, column = ZERO, own_norms[row], own_dots[:, start + row]
                for centre in range(len(own_dots)):
                    if weights[centre] != 0:
                        value = kernel_value(degree, gain, column[centre], norm, others[centre])
                        total += weights[centre] * value
                totals[row] += total


def kernel_sums(
    device: Device, x: Array, centres: Array, degrees: Array, gains: Array, coefficients: Array
) -> Array:
    """(S, R, M): Σⱼ k(x, centreⱼ)·coefficientⱼ for S machines, with `coefficients` (S, N, R).

    The machines share each tile of dot products, and no M × N matrix is held.
    """
    xp, serial = device.xp, device.serial()
    machines = (
        device.put(degrees, np.int64),
        device.put(gains, np.float32),
        device.put(coefficients),
    )
    norms, centre_norms = (x * x).sum(axis=1), (centres * centres).sum(axis=1)
    shape = (len(coefficients), coefficients.shape[2])
    # On the CPU a tile stays in the second-level cache.
    down = max(1, len(centres)) if device.is_gpu else SLAB
    across = device.tile_rows(down) if device.is_gpu else CHUNK

    def band_sums(start: int) -> Array:
        band, own_norms = x[start : start + across], norms[start : start + across]
        sums = device.empty((-(-down // SLAB), *shape, len(band)), np.float32)
        sums[...] = 0
        tasks = len(sums) * shape[0] * -(-len(band) // CHUNK)
        for first in range(0, len(centres), down):
            dots = centres[first : first + down] @ band.T
            _add_terms(serial, tasks, dots, own_norms, centre_norms, *machines, first, sums)
        return sums.sum(axis=0)

    return xp.concatenate(device.map(band_sums, range(0, max(1, len(x)), across)), axis=2)
