"""Kernel functions of dot products, and their weighted sums in tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from airweft.kernels.device import Array, Device
from airweft.kernels.scalar import HALF, ONE, TWO, ZERO
from airweft.kernels.team import kernel, lane, lanes, portable

# A kernel function is a degree and a gain γ: (1 + γ·x·z)^degree, or exp(−γ‖x − z‖²) for degree 0.
GAUSSIAN = 0
LOG2_E = np.float32(np.log2(np.e))
# 2^f on [-½, ½], to two parts in ten million.
C1, C2, C3, C4, C5 = np.float32([0.69314718, 0.24022107, 0.05550327, 0.00967604, 0.00134004])
# Smaller values would soon be subnormal, which is slow.
LEAST_EXPONENT = np.float32(-60)


@portable
def decay(amount: Any) -> Any:
    """exp(−amount) for amount ≥ 0, in plain arithmetic so that the CPU's loops vectorise."""
    power = max(min(-amount * LOG2_E, ZERO), LEAST_EXPONENT)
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


@portable
def kernel_row(degree: Any, gain: Any, dots: Array, norm: Any, norms: Array, out: Array) -> None:
    """Kernel values of one row with many, from their dot products and squared norms."""
    if degree == GAUSSIAN:
        for other in range(lane(), len(dots), lanes()):
            out[other] = kernel_value(GAUSSIAN, gain, dots[other], norm, norms[other])
    else:
        for other in range(lane(), len(dots), lanes()):
            out[other] = kernel_value(degree, gain, dots[other], norm, norm)


@kernel(team=256)
def _kernel_rows(
    row: int, degree: int, gain: Any, dots: Array, norms: Array, other_norms: Array, out: Array
) -> None:
    kernel_row(degree, gain, dots[row], norms[row], other_norms, out[row])


def squared_norms(x: Array) -> Array:
    return (x * x).sum(axis=-1)


def kernel_sums(
    device: Device, x: Array, centres: Array, machines: Sequence[tuple[int, float, Array]]
) -> list[Array]:
    """For each (degree, γ, coefficients (N, R)), Σⱼ k(x, centreⱼ)·coefficientⱼ, as (M, R).

    The machines share each tile of dot products, and no M × N matrix is held.
    """
    xp, serial = device.xp, device.serial()
    norms, centre_norms = squared_norms(x), squared_norms(centres)
    sums = [xp.zeros((len(x), machine[2].shape[1]), np.float32) for machine in machines]
    # On the CPU a tile and its kernel values stay in the second-level cache.
    across = max(1, len(centres) if device.is_gpu else min(len(centres), 256))
    down = device.tile_rows(across) if device.is_gpu else 256

    def add_band(start: int) -> None:
        band = slice(start, start + down)
        for first in range(0, len(centres), across):
            part = slice(first, first + across)
            dots = x[band] @ centres[part].T
            values = xp.empty_like(dots)
            for total, (degree, gain, coefficients) in zip(sums, machines, strict=True):
                arguments = (int(degree), np.float32(gain), dots, norms[band], centre_norms[part])
                _kernel_rows(serial, len(dots), *arguments, values)
                total[band] += values @ coefficients[part]

    device.map(add_band, range(0, len(x), down))
    return sums
