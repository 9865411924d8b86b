"""The stations and the period that a study's options name."""

import re

import numpy as np
import pandas as pd
import xarray as xr

from airweft.jobs.errors import InputError
from airweft.jobs.network.averaging import local_time
from airweft.jobs.options import unknown


def places(network: xr.Dataset) -> np.ndarray:
    if "latitude" not in network.variables or "longitude" not in network.variables:
        return np.full((network.sizes["station"], 2), np.nan)
    axes = [network[name].broadcast_like(network["station"]) for name in ("latitude", "longitude")]
    return np.column_stack(axes).astype(float)


def named_stations(
    network: xr.Dataset, asked: tuple[str, ...], option: str = "station"
) -> list[str]:
    known = network.indexes["station"]
    # Split at commas only what is not itself a name: stations can have commas in theirs.
    names = [
        name
        for text in asked
        for name in ([text] if text in known else [part.strip() for part in text.split(",")])
    ]
    for name in names:
        if name not in known:
            raise InputError(f"--{option}: {unknown('station', name, known)}")
    return list(dict.fromkeys(names))


def period(network: xr.Dataset, start: str | None, end: str | None) -> slice:
    clock = local_time(network)
    inside = np.ones(len(clock), bool)
    if start is not None:
        inside &= clock >= span("start", start).start_time
    if end is not None:
        inside &= clock <= span("end", end).end_time
    rows = np.flatnonzero(inside)
    if not len(rows):
        raise InputError(
            f"--start and --end leave no data: the network runs from {clock[0]:%Y-%m-%d} "
            f"to {clock[-1]:%Y-%m-%d}."
        )
    return slice(rows[0], rows[-1] + 1)


def span(option: str, text: str) -> pd.Period:
    problem = InputError(
        f"--{option}: {text!r} is not a local date. "
        "Write it as 2017, 2017-03, 2017-03-01 or 2017-03-01T08:00."
    )
    if not re.fullmatch(r"\d{4}(-\d\d(-\d\d([ T]\d\d:\d\d)?)?)?", text):
        raise problem
    try:
        return pd.Period(text)
    except ValueError:
        raise problem from None
