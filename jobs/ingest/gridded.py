"""Reading a Dataset into the collector: NetCDF, Zarr, or the network that is being added to."""

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from numpy.typing import NDArray

from airweft.jobs.errors import InputError
from airweft.jobs.ingest import limits, standing
from airweft.jobs.ingest.collector import NOT_COUNTED, ZERO, Collector, Part, Piece
from airweft.jobs.ingest.labels import station_in
from airweft.jobs.ingest.options import IngestOptions
from airweft.jobs.ingest.publishers import PLAIN
from airweft.jobs.ingest.rules import Rules
from airweft.jobs.ingest.sources import Grid
from airweft.jobs.ingest.stamps import parse_stamps
from airweft.jobs.ingest.table import BATCH_CELLS
from airweft.jobs.ingest.timeline import Convention, Timeline
from airweft.jobs.ingest.vocabulary import quantity_of, role_of
from airweft.jobs.ingest.zones import zone_name
from airweft.jobs.network.dataset import FORMAT_KEY, Flag, quantities, time_step
from airweft.jobs.network.units import WEATHER

_CLEANED = Flag.MASKED_IMPOSSIBLE | Flag.MASKED_STUCK | Flag.MASKED_ZERO


def read_grid(grid: Grid, options: IngestOptions, collector: Collector, stored: bool) -> None:
    dataset = _with_standard_axes(grid, options)
    part, stamps = _part(grid.name, dataset, options, stored)
    numbers = _stations(dataset, collector)
    rules, ignored = Rules(options, PLAIN), []
    for label in quantities(dataset):
        series = dataset[label]
        usable = series.dtype.kind in "fiub" and set(series.dims) <= {"time", "station"}
        if not usable or (label in options.ignore and not stored):
            ignored.append(label)
            continue
        site_wide = "station" not in series.dims
        known = None if stored else rules.quantity(label)
        name = known if known and (known in WEATHER or not site_wide) else label
        attrs = {key: value for key, value in series.attrs.items() if key != "units"}
        attrs = {"group": options.site_wide or "site", **attrs} if site_wide else attrs
        quantity = collector.quantity(name, attrs, site_wide)
        width = max(BATCH_CELLS // len(stamps) // 16, 1) * 16
        for start in [0] if site_wide else range(0, len(numbers), width):
            block = dataset.isel(station=slice(start, start + width), missing_dims="ignore")
            values, states, hours = _block(block, label, stored)
            stations = ZERO if site_wide else numbers[start : start + width, None]
            held = hours if hours is NOT_COUNTED else collector.spool.put(hours)
            piece = Piece(part, stamps, stations, values, states, ZERO, held)
            collector.add(quantity, piece, series.attrs.get("units"), rules)
    if len(ignored) == len(quantities(dataset)):
        raise InputError(f"{grid.name} has no numbers over time, or over time and station.")
    collector.close_part(part)
    if stored:
        collector.attrs = dict(dataset.attrs)
    else:
        collector.summary.rows["read"] += len(stamps) * max(len(numbers), 1)
        collector.summary.table("xarray", "time × station", ignored)


def _with_standard_axes(grid: Grid, options: IngestOptions) -> xr.Dataset:
    dataset = grid.dataset
    times = [d for d in dataset.dims if isinstance(dataset.indexes.get(d), pd.DatetimeIndex)]
    if not times or not dataset.sizes[times[0]]:
        raise InputError(f"{grid.name} has no dimension of dates and times. Add one.")
    beside = [
        next(dim for dim in series.dims if dim != times[0])
        for series in dataset.data_vars.values()
        if series.ndim == 2 and times[0] in series.dims and series.dtype.kind in "fiu"
    ]
    axis = "station" if "station" in dataset.dims else max(beside, key=beside.count, default=None)
    names = [n for n in dataset.variables if role_of(str(n)) == "station"]
    if axis is None:
        if options.site_wide or all("group" in x.attrs for x in dataset.data_vars.values()):
            return dataset.rename({times[0]: "time"})
        own = [_decoded(dataset[name].item()) for name in names if dataset[name].ndim == 0]
        name = options.station or next(iter(own), None) or station_in([grid.hint])
        dataset = dataset.drop_vars("station", errors="ignore").expand_dims(station=[name])
        return dataset.rename({times[0]: "time"})
    limits.check(dataset.sizes[axis], limits.STATIONS, "stations", grid.name)
    labelled = [name for name in names if dataset[name].dims == (axis,)]
    source = axis if axis in dataset.indexes or not labelled else labelled[0]
    stations = [_decoded(name) for name in dataset[source].values.tolist()]
    dataset = dataset.drop_vars("station", errors="ignore").assign_coords({axis: stations})
    return dataset.rename({times[0]: "time", axis: "station"})


def _decoded(name: object) -> str:
    return (name.decode(errors="replace") if isinstance(name, bytes) else str(name)).strip()


def _part(
    name: str, dataset: xr.Dataset, options: IngestOptions, stored: bool
) -> tuple[Part, NDArray]:
    zone = dataset.attrs.get("timezone") or getattr(dataset.indexes["time"].tz, "key", None)
    own = stored or FORMAT_KEY in dataset.attrs
    convention = Convention(
        clock="UTC" if zone else options.clock,
        local_zone=options.timezone or (zone and zone_name(zone)),
        stamp="start" if own else options.stamp,
        step=int(time_step(dataset).total_seconds()) if own else None,
        checked=own,
    )
    stamps, index = parse_stamps({"date": pa.array(dataset.indexes["time"])})
    if not stamps.readable().all():
        raise InputError(f"{name} has a missing time. Drop it.")
    timeline = Timeline(name, convention)
    return Part(name, timeline, stored), timeline.add(stamps, index, np.arange(len(index)) + 1)


def _stations(dataset: xr.Dataset, collector: Collector) -> NDArray[np.uint16]:
    if "station" not in dataset.dims:
        return np.zeros(0, np.uint16)
    first = collector.ordered_stations == len(collector.stations)
    numbers = [collector.station(name) for name in dataset["station"].values.tolist()]
    if first:
        collector.ordered_stations = len(collector.stations)
    for name, variable in dataset.variables.items():
        role = role_of(str(name))
        if set(variable.dims) <= {"station"} and name != "station" and not quantity_of(str(name)):
            detail = role if role in ("latitude", "longitude") else str(name)
            values = np.broadcast_to(variable.values, len(numbers)).tolist()
            for number, value in zip(numbers, values, strict=True):
                if not pd.isna(value) and variable.dtype.kind in "fiuUSOT":
                    collector.describe(
                        number, detail, _decoded(value) if isinstance(value, bytes) else value
                    )
    return np.array(numbers, np.uint16)


def _block(block: xr.Dataset, name: str, stored: bool) -> tuple[NDArray, NDArray, NDArray]:
    """Values as they were before cleaning, which runs again over old and new together."""

    def array(variable: str) -> NDArray:
        return block[variable].transpose(..., "time").to_numpy()

    values, states = array(name).astype(float), np.array(standing.STORED * stored, np.uint16)
    ours = f"{name}_flag" in block and (stored or "flag_masks" in block[f"{name}_flag"].attrs)
    if ours:
        flags = np.nan_to_num(array(f"{name}_flag")).astype(np.uint16)
        if f"{name}_raw" in block:
            values = np.where(np.isnan(values), array(f"{name}_raw"), values)
        states = states | flags & (255 - _CLEANED.value)
        for meaning in ("invalid", "provisional"):
            state = standing.MEANINGS[meaning]
            states[flags & state != 0] |= state
    hours = array(f"{name}_hours").astype(float) if f"{name}_hours" in block else NOT_COUNTED
    return values, states, hours
