"""Generated networks, written as tables in many forms, must come back the same."""

import csv
from unittest import mock

import numpy as np
import pandas as pd
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import airweft
from airweft.jobs.ingest import assemble, delimited, spool

STATIONS = ["Dongsi", "Körfez", "Plaza, Norte", 'St. "Mary"', "0042", "万柳", "NA"]
FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%d/%m/%Y %H:%M",
    "%m/%d/%y %I:%M %p",
    "%d %b %Y %H:%M",
    "%Y%m%d%H%M",
]


@st.composite
def networks(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    stations = draw(st.lists(st.sampled_from(STATIONS), min_size=2, max_size=4, unique=True))
    names = draw(st.lists(st.sampled_from(["PM2.5", "NO2", "NO", "CO"]), min_size=1, unique=True))
    # Day 12 runs into day 13, which settles whether day or month comes first.
    start = pd.Timestamp(draw(st.integers(1995, 2030)), draw(st.integers(1, 12)), 12, 20)
    times = pd.date_range(
        start, periods=draw(st.integers(20, 60)), freq=draw(st.sampled_from(["h", "15min"]))
    )
    shape = (len(times), len(stations))
    variables = {
        name: (
            ("time", "station"),
            np.where(random.random(shape) < 0.2, np.nan, random.uniform(-3, 999, shape).round(2)),
        )
        for name in names
    }
    return xr.Dataset(variables, {"time": times, "station": stations})


def laid_out(network, layout):
    frame = network.to_dataframe(["time", "station"])
    if layout == "long":
        return {
            "data": frame.rename_axis(columns="parameter").stack().rename("value").reset_index()
        }
    if layout == "quantities":
        return {"data": frame.reset_index()}
    return {name: network[name].to_pandas().reset_index() for name in network}


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    network=networks(),
    layout=st.sampled_from(["long", "quantities", "stations"]),
    marks=st.sampled_from([",.", ";,", "\t.", "|,", ",,"]),
    date_format=st.sampled_from(FORMATS),
    gap=st.sampled_from(["", "NA", "-999", "No data"]),
    title=st.sampled_from(["", "Exported on 3 May 2024, 10:00\n\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    repeated=st.booleans(),
    small_memory=st.booleans(),
)
def test_round_trip(
    tmp_path_factory,
    network,
    layout,
    marks,
    date_format,
    gap,
    title,
    quoting,
    repeated,
    small_memory,
):
    folder = tmp_path_factory.mktemp("tables")
    for name, frame in laid_out(network, layout).items():
        rows = pd.concat([frame, frame[: 5 * repeated]]).sample(frac=1, random_state=0)
        text = rows.to_csv(
            sep=marks[0], decimal=marks[1], date_format=date_format, na_rep=gap, quoting=quoting,
            index=False,
        )  # fmt: skip
        (folder / f"{name}.csv").write_text(title + text, encoding="utf-8")
    with (
        mock.patch.object(delimited, "BLOCK_BYTES", 2**11 if small_memory else 2**20),
        mock.patch.object(assemble, "_RIVALS_AT_ONCE", 3 if small_memory else 2**20),
        mock.patch.object(spool, "MEMORY_BYTES", 0 if small_memory else 2**20),
    ):
        result = airweft.ingest(folder)
    assert result.sizes == network.sizes
    xr.testing.assert_equal(result[list(network)].sel(station=network.station), network)
