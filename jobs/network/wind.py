"""Wind as a vector. Directions are degrees clockwise from north, whence the wind blows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

CALM = 0.2  # m/s; a vane does not turn below this


def components(ws: ArrayLike, wd: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Eastward and northward wind, u = -ws sin(wd) and v = -ws cos(wd). A calm is (0, 0)."""
    speed, angle = np.asarray(ws, dtype=float), np.radians(np.asarray(wd, dtype=float))
    calm = speed < CALM
    return np.where(calm, 0.0, -speed * np.sin(angle)), np.where(calm, 0.0, -speed * np.cos(angle))


def speed_and_direction(
    u: ArrayLike, v: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The inverse of `components`: direction is in [0, 360), and NaN in a calm."""
    east, north = np.asarray(u, dtype=float), np.asarray(v, dtype=float)
    speed = np.hypot(east, north)
    # Rounding keeps due north at 0, where 359.999… would otherwise appear.
    direction = np.round(np.degrees(np.arctan2(-east, -north)), 9) % 360
    return speed, np.where(speed < CALM - 1e-12, np.nan, direction)
