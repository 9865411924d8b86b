"""How much data a network has, by station and quantity."""

import numpy as np
import pandas as pd
import xarray as xr

from airweft.jobs.network.averaging import local_time
from airweft.jobs.network.dataset import Flag, quantities, spell_step, time_step
from airweft.jobs.network.units import UNKNOWN

SITE_WIDE = "(site-wide)"


def coverage(network: xr.Dataset) -> pd.DataFrame:
    """A row for each station and quantity. `coverage` is the share of the network's intervals."""
    return pd.concat([_rows(network, name) for name in quantities(network)], ignore_index=True)


def station_names(series: xr.DataArray) -> list[str]:
    return series["station"].values.tolist() if "station" in series.dims else [SITE_WIDE]


def by_station(series: xr.DataArray) -> np.ndarray:
    """Values as (time, station), with one column for a site-wide series. None stay cached."""
    return series.compute().to_numpy().reshape(series.sizes["time"], -1)


def _rows(network: xr.Dataset, name: str) -> pd.DataFrame:
    values, times = by_station(network[name]).astype(float, copy=False), local_time(network)
    present = ~np.isnan(values)
    count = present.sum(axis=0)
    flags = by_station(network[f"{name}_flag"]) if f"{name}_flag" in network else count[None] * 0
    flags = np.nan_to_num(flags).astype(np.uint8)
    mean = values.sum(axis=0, where=present) / np.where(count, count, np.nan)
    return pd.DataFrame(
        {
            "station": station_names(network[name]),
            "quantity": name,
            "units": network[name].attrs.get("units", UNKNOWN),
            "values": count,
            "coverage": count / len(times),
            "first": times[present.argmax(axis=0)].where(count > 0),
            "last": times[-1 - present[::-1].argmax(axis=0)].where(count > 0),
            "mean": np.nan if name == "wd" else mean,
            "max": np.fmax.reduce(values, axis=0),
            "suspect": np.count_nonzero(flags & Flag.SUSPECT.value, axis=0),
            "masked": np.count_nonzero(flags & Flag.MASKED.value, axis=0),
        }
    )


def describe_period(network: xr.Dataset) -> str:
    times, step = local_time(network), int(time_step(network).total_seconds())
    form = "%Y-%m-%d" if step >= 86_400 else "%Y-%m-%d %H:%M"
    zone = network.attrs.get("timezone") or "on the files' own clock"
    return f"{times[0]:{form}} to {times[-1]:{form}} ({zone}), {spell_step(step)}"


def describe_units(network: xr.Dataset) -> str:
    by_unit: dict[str, list[str]] = {}
    for name in quantities(network):
        by_unit.setdefault(network[name].attrs.get("units", UNKNOWN), []).append(name)
    return "Units: " + "; ".join(f"{unit} ({', '.join(names)})" for unit, names in by_unit.items())


def shares(table: pd.DataFrame) -> pd.DataFrame:
    """Coverage as stations by quantities, in the network's order."""
    wide = table.pivot(index="station", columns="quantity", values="coverage")
    return wide.loc[table["station"].unique(), table["quantity"].unique()]


def spell_share(share: float) -> str:
    """A percentage that shows 0 and 100 only where they are exact."""
    return "-" if not share > 0 else f"{share if share == 1 else np.clip(share, 0.001, 0.999):.1%}"


def describe(network: xr.Dataset, table: pd.DataFrame) -> str:
    grid = shares(table).map(spell_share).rename_axis(index=None, columns=None)
    lines = [f"Stations: {network.sizes['station']:,}", f"Period: {describe_period(network)}"]
    lines += [describe_units(network), "", "Share of intervals with a value:"]
    return "\n".join([*lines, grid.to_string(line_width=120)])
