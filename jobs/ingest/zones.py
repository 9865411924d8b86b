"""Time zones by name, and wall clocks in them."""

import difflib
import re
import zoneinfo
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airweft.jobs.errors import InputError


def offset_name(seconds: int) -> str:
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return f"UTC{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}" if seconds else "UTC"


@cache
def zone_name(text: str) -> str:
    """The proper spelling of a zone: `europe/madrid`, `UTC+1`, `+05:30`."""
    fixed = re.fullmatch(r"(?:utc|gmt|z)?\s?(?:([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?)?", text.lower())
    if fixed:
        seconds = int(fixed[2] or 0) * 3600 + int(fixed[3] or 0) * 60
        return offset_name(-seconds if fixed[1] == "-" else seconds)
    names = {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}
    if text.lower() in names:
        return names[text.lower()]
    cities = [name for name in names if name.endswith("/" + text.lower().replace(" ", "_"))]
    near = cities or difflib.get_close_matches(text.lower(), names, n=1)
    example = names[near[0]] if near else "Europe/Madrid"
    raise InputError(f"{text!r} is not a time zone. Write one such as {example} or UTC+01:00.")


def to_utc(
    wall: NDArray[np.int64], zone: str
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """Each stamp's first moment in UTC, how much later it recurs, and whether it is skipped."""
    stamps = pd.DatetimeIndex(wall.astype("datetime64[s]"))
    summer, winter = (
        stamps.tz_localize(zone, ambiguous=np.full(len(wall), dst), nonexistent="NaT")
        for dst in (True, False)
    )
    skipped = summer.isna()
    first = np.minimum(summer.asi8, winter.asi8)
    return np.where(skipped, wall, first), np.abs(winter.asi8 - summer.asi8), skipped


def to_wall(utc: NDArray[np.int64], zone: str) -> NDArray[np.int64]:
    stamps = pd.DatetimeIndex(utc.astype("datetime64[s]"), tz="UTC")
    return stamps.tz_convert(zone).tz_localize(None).asi8
