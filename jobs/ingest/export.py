"""Writing a network for other programs: CSV for openair, Parquet and NetCDF."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import xarray as xr

from airweft.jobs.errors import InputError
from airweft.jobs.network.dataset import DAY, open_network, quantities, time_step
from airweft.jobs.network.staging import staged
from airweft.jobs.network.units import POLLUTANTS
from airweft.jobs.spreadsheet import inert

PARQUET_KEY = b"airweft"

_OPENAIR = {
    **{name: name.lower() for name in POLLUTANTS},
    "PM2.5": "pm25", "temp": "air_temp", "rh": "RH", "time": "date", "station": "site",
}  # fmt: skip
_ROWS_AT_ONCE = 2**20


def export(
    network: str | os.PathLike[str] | xr.Dataset,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
) -> Path:
    """Write a network to `out`, whose name ends with .csv, .csv.gz, .parquet or .nc."""
    path, dataset = Path(out), open_network(network)
    writers = {".csv": _csv, ".csv.gz": _csv, ".parquet": _parquet, ".nc": _netcdf}
    write = next((w for end, w in writers.items() if path.name.lower().endswith(end)), None)
    if write is None:
        raise InputError(
            f"Cannot tell the format of {path}. End its name with {', '.join(writers)}."
        )
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite for a file.")
    with staged(path) as draft:
        write(dataset, draft)
    return path


def _tables(dataset: xr.Dataset, names: list[str]) -> Iterator[pa.Table]:
    """A row for each station and time, a few stations at once."""
    zoned = dataset.attrs.get("timezone") and time_step(dataset) < DAY
    width = max(_ROWS_AT_ONCE // dataset.sizes["time"] // 16, 1) * 16
    for start in range(0, dataset.sizes["station"], width):
        block = dataset.isel(station=slice(start, start + width))
        sizes = {"station": block.sizes["station"], "time": block.sizes["time"]}
        columns = {
            name: pa.array(np.ravel(block[name].variable.set_dims(sizes).values), from_pandas=True)
            for name in ("time", "station", *names)
        }
        columns["time"] = columns["time"].cast(pa.timestamp("s", "UTC" if zoned else None))
        yield pa.table(columns)


def _csv(dataset: xr.Dataset, path: Path) -> None:
    measured = quantities(dataset)
    hours = [f"{name}_hours" for name in measured if f"{name}_hours" in dataset]
    names = [*measured, *hours, *(axis for axis in ("latitude", "longitude") if axis in dataset)]
    header = [_openair_name(name) for name in ("time", "station", *names)]
    stations = np.array([inert(name) for name in dataset["station"].values], object)
    with pa.output_stream(path, compression="detect") as stream:
        for position, table in enumerate(_tables(dataset.assign_coords(station=stations), names)):
            if time_step(dataset) >= DAY:
                table = table.set_column(0, "time", table["time"].cast(pa.date32()))
            options = pyarrow.csv.WriteOptions(include_header=position == 0)
            pyarrow.csv.write_csv(table.rename_columns(header), stream, options)


def _openair_name(name: str) -> str:
    quantity = name.removesuffix("_hours")
    return inert(_OPENAIR.get(quantity, quantity) + name[len(quantity) :])


def _parquet(dataset: xr.Dataset, path: Path) -> None:
    axes = {"time", "station"}
    names = [str(n) for n, v in dataset.variables.items() if n not in axes and set(v.dims) <= axes]
    variables = {name: (dataset[name].dims, dataset[name].attrs) for name in names}
    description = json.dumps({"attrs": dataset.attrs, "variables": variables}, default=_plain)
    tables = _tables(dataset, names)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(
        path, first.schema.with_metadata({PARQUET_KEY: description})
    ) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _netcdf(dataset: xr.Dataset, path: Path) -> None:
    dataset = dataset.drop_encoding().copy()
    for attrs in (dataset.attrs, *(variable.attrs for variable in dataset.variables.values())):
        attrs.update({name: _storable(value) for name, value in attrs.items()})
    dataset.attrs["featureType"] = "timeSeries"
    dataset["station"].attrs["cf_role"] = "timeseries_id"
    numeric = [name for name, series in dataset.data_vars.items() if series.dtype.kind in "fiu"]
    encoding = {name: {"zlib": True, "complevel": 1} for name in numeric}
    dataset.to_netcdf(path, engine="h5netcdf", encoding=encoding)


def _storable(value: Any) -> Any:
    """NetCDF attributes are text or numbers."""
    if isinstance(value, bool | dict) or value is None:
        return json.dumps(value, default=_plain)
    return value
