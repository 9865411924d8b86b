"""Ingest beside a hand-written pandas read, pivot and `to_zarr` of the same files.

    python -m benchmarks.ingest [--data FOLDER] [--national]

The peers know each file's layout beforehand, and neither check nor clean anything. Both sides are
timed warm, in turn, from files to a finished store, and their values are then compared.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import xarray as xr

import airweft

POLLUTANTS = ["PM2.5", "PM10", "NO2", "SO2", "O3", "CO"]
FIVE_YEARS = 43_824
_POINTS = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW"
COMPASS = {point: index * 22.5 for index, point in enumerate(_POINTS.split())}


@dataclass
class Case:
    name: str
    files: list[Path]
    peer: Callable[[list[Path]], xr.Dataset]
    target: float
    compared: str = "PM10"


def gridded(frame: pd.DataFrame, step: str = "h") -> xr.Dataset:
    dataset = frame.set_index(["time", "station"]).to_xarray()
    times = dataset.indexes["time"]
    return dataset.reindex(time=pd.date_range(times[0], times[-1], freq=step))


def beijing(files: list[Path]) -> xr.Dataset:
    frame = pd.concat(map(pd.read_csv, files), ignore_index=True)
    parts = ["year", "month", "day", "hour"]
    frame = frame.assign(time=pd.to_datetime(frame[parts]), wd=frame["wd"].map(COMPASS))
    return gridded(frame.drop(columns=["No", *parts]))


def rama(files: list[Path]) -> xr.Dataset:
    frames: dict[str, list[pd.DataFrame]] = {}
    for file in files:
        frame = pd.read_excel(file, engine="calamine")
        start = frame.pop("FECHA") + pd.to_timedelta(frame.pop("HORA") - 1, "h")
        frames.setdefault(file.stem[4:], []).append(frame.set_index(start).replace(-99, np.nan))
    joined = {name: pd.concat(years).asfreq("h") for name, years in frames.items()}
    arrays = [xr.DataArray(frame, dims=("time", "station"), name=n) for n, frame in joined.items()]
    return xr.merge(arrays, join="outer", compat="no_conflicts")


def kocaeli(files: list[Path]) -> xr.Dataset:
    frames = [pd.read_csv(file, na_values=[0]).assign(station=file.name[:-7]) for file in files]
    frame = pd.concat(frames, ignore_index=True).rename(columns=lambda name: name.split(" (")[0])
    return gridded(frame.assign(time=pd.to_datetime(frame.pop("Date")).dt.floor("h")))


def aqs(files: list[Path]) -> xr.Dataset:
    codes = ["State Code", "County Code", "Site Num"]
    texts = [*codes, "Date Local", "Sample Duration", "Event Type"]
    types = dict.fromkeys(texts, str) | {"Arithmetic Mean": float}
    frame = pd.read_csv(files[0], usecols=list(types), dtype=types)
    frame = frame[
        (frame["Sample Duration"] != "24-HR BLK AVG") & (frame["Event Type"] != "Excluded")
    ]
    keys = [
        pd.to_datetime(frame["Date Local"]),
        frame[codes[0]] + frame[codes[1]] + frame[codes[2]],
    ]
    means = frame["Arithmetic Mean"].groupby(keys).mean().rename_axis(["time", "station"])
    return gridded(means.rename("PM2.5").reset_index(), "D")


def wide(files: list[Path]) -> xr.Dataset:
    return gridded(pd.read_csv(files[0], parse_dates=["time"], date_format="ISO8601"))


def european(files: list[Path]) -> xr.Dataset:
    frame = pd.read_csv(files[0], sep=";", decimal=",")
    return gridded(frame.assign(time=pd.to_datetime(frame["time"], format="%d.%m.%Y %H:%M")))


def long(files: list[Path]) -> xr.Dataset:
    frame = pd.read_csv(files[0], parse_dates=["time"], date_format="ISO8601")
    table = frame.pivot(index=["time", "station"], columns="parameter", values="value")
    return table.to_xarray()


def simulated(stations: int, hours: int) -> Iterator[pa.Table]:
    """A table for each station: log-normal values with one decimal, 3% of them missing."""
    random = np.random.default_rng(0)
    times = pa.array(pd.date_range("2019-01-01", periods=hours, freq="h", unit="s")).cast("string")
    for number in range(stations):
        values = np.round(random.lognormal(3, 0.7, (len(POLLUTANTS), hours)), 1) + 1
        gaps = random.random(values.shape) < 0.03
        columns = [pa.array(row.round(1), mask=gap) for row, gap in zip(values, gaps, strict=True)]
        station = pa.repeat(f"S{number:04}", hours)
        yield pa.table([times, station, *columns], ["time", "station", *POLLUTANTS])


def as_long(table: pa.Table) -> pa.Table:
    keys = table.select(["time", "station"])
    return pa.concat_tables(
        keys.append_column("parameter", pa.repeat(name, len(table))).append_column(
            "value", table[name]
        )
        for name in POLLUTANTS
    )


def as_european(table: pa.Table) -> pa.Table:
    times = pa.compute.strftime(table["time"].cast(pa.timestamp("s")), "%d.%m.%Y %H:%M")
    values = [pa.compute.replace_substring(table[n].cast("string"), ".", ",") for n in POLLUTANTS]
    return pa.table([times, table["station"], *values], table.column_names)


def written(tables: Iterator[pa.Table], path: Path, separator: str = ",") -> list[Path]:
    with path.open("wb") as file:
        for position, table in enumerate(tables):
            options = pyarrow.csv.WriteOptions(
                include_header=position == 0, delimiter=separator, quoting_style="none"
            )
            pyarrow.csv.write_csv(table, file, options)
    return [path]


def cases(data: Path, scratch: Path) -> Iterator[Case]:
    for name, pattern, peer, compared in [
        ("Beijing, 12 gzipped CSV", "beijing_multisite/*.gz", beijing, "PM10"),
        ("Kocaeli, 12 gzipped CSV", "turkey_kocaeli_hourly/*.gz", kocaeli, "PM10"),
        ("Mexico City, 18 xls", "mexico_rama/*.xls", rama, "PM10"),
        ("US EPA daily, zipped CSV", "formats/epa_aqs_bulk/*.zip", aqs, "PM2.5"),
    ]:
        if files := sorted(data.glob(pattern)):
            yield Case(name, files, peer, 1, compared)
    path = scratch / "simulated.csv"
    files = written(simulated(100, FIVE_YEARS), path)
    yield Case("Simulated, a column per quantity", files, wide, 2)
    files = written(map(as_european, simulated(50, FIVE_YEARS)), path, ";")
    yield Case("Simulated, decimal comma and day first", files, european, 2)
    files = written(map(as_long, simulated(25, FIVE_YEARS)), path)
    yield Case("Simulated, long", files, long, 2)


def compare(case: Case, scratch: Path, repeats: int, clock: Callable[[], float]) -> str:
    ours, theirs = scratch / "airweft.zarr", scratch / "pandas.zarr"
    runs = {
        ours: lambda: airweft.ingest(case.files, ours),
        theirs: lambda: case.peer(case.files).to_zarr(theirs, zarr_format=2),
    }
    seconds: dict[Path, list[float]] = {store: [] for store in runs}
    for _ in range(repeats):
        for store, run in runs.items():
            shutil.rmtree(store, ignore_errors=True)
            start = clock()
            run()
            seconds[store].append(clock() - start)
    one, other = xr.align(*(xr.open_zarr(store)[case.compared].load() for store in runs))
    agreement = np.isclose(one, other, equal_nan=True).mean()
    own, peer = (statistics.median(seconds[store]) for store in runs)
    size = sum(file.stat().st_size for file in case.files) / 1e6
    figures = f"{size:.0f} | {peer:.2f} | {own:.2f} | {peer / own:.1f}× | {case.target:g}×"
    return f"| {case.name} | {figures} | {agreement:.2%} |"


def scaling(stations: int, scratch: Path) -> str:
    """The command in a process of its own, with its start-up and its peak memory."""
    (path,) = written(simulated(stations, FIVE_YEARS), scratch / "national.csv")
    # The child reads its own high-water mark, as getrusage would count this process's too.
    program = (
        "import sys, airweft; airweft.ingest(*sys.argv[1:], overwrite=True);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", program, path, scratch / "national.zarr"])
    seconds, values = time.perf_counter() - start, stations * FIVE_YEARS * len(POLLUTANTS)
    figures = f"{seconds:.1f} | {seconds / values * 1e9:.0f} | {int(peak) * 1024 / 1e9:.2f}"
    return f"| {stations:,} | {path.stat().st_size / 1e6:,.0f} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("AIRWEFT_DATA", "../shared/data")
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--national", action="store_true", help="add 1,000 stations; needs 7 GB of disk"
    )
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print("| Files | MB | pandas, s | airweft, s | Ratio | Target | Equal values |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for case in cases(arguments.data, scratch):
            print(compare(case, scratch, arguments.repeats, clock), flush=True)
        if arguments.national:
            print(
                "\n| Stations, 5 years hourly × 6 | MB | Seconds | ns a value | Peak memory, GB |"
            )
            print("|--:|--:|--:|--:|--:|")
            for stations in (250, 500, 1000):
                print(scaling(stations, scratch), flush=True)


if __name__ == "__main__":
    main()
