"""Tables whose cells have types: spreadsheets, Parquet files and DataFrames."""

import datetime
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import python_calamine
import xarray as xr

from airweft.jobs.ingest import limits
from airweft.jobs.ingest.export import PARQUET_KEY
from airweft.jobs.ingest.table import BATCH_CELLS, HEAD_ROWS, Batch, Rows, Table, Wanted, as_text

_SHEET_CELLS = 100_000_000


def sheet_table(name: str, sheet: python_calamine.CalamineSheet) -> Table:
    limits.check(sheet.total_height * sheet.total_width, _SHEET_CELLS, "cells", name)
    rows = sheet.to_python(skip_empty_area=False)

    def batches(wanted: Wanted) -> Iterator[Batch]:
        first_row, columns = wanted.first_row, wanted.columns
        cells = list(zip(*rows[first_row:], strict=True))
        arrays = {index: _mixed_column(cells[index]) for index in columns}
        yield Batch(arrays, np.arange(first_row, len(rows)) + 1)

    return Table(name, [[_text(cell) for cell in row] for row in rows[:HEAD_ROWS]], batches)


def frame_table(name: str, frame: pd.DataFrame) -> Table:
    counts_rows = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    if not counts_rows:
        taken = [level if level in frame.columns else None for level in frame.index.names]
        frame = frame.reset_index(drop=all(taken), allow_duplicates=True)
    header = [
        ["" if label == "index" else str(label) for label in frame.columns.get_level_values(level)]
        for level in range(frame.columns.nlevels)
    ]
    arrays = [_frame_column(frame.iloc[:, index]) for index in range(frame.shape[1])]
    table = pa.table(arrays, names=[str(index) for index in range(len(arrays))])
    return _arrow_table(name, header, lambda rows, columns: table.select(columns).to_batches(rows))


def parquet_table(name: str, stream: IO[bytes]) -> Table | xr.Dataset:
    """A Parquet file as a table, or as the network that it was exported from."""
    file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False)
    limits.check(file.metadata.num_rows, limits.ROWS, "rows", name)
    description = (file.schema_arrow.metadata or {}).get(PARQUET_KEY)
    if description and {"time", "station"} <= set(file.schema_arrow.names):
        return _exported_network(file.read(use_threads=False).to_pandas(), json.loads(description))
    names = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]

    def read(rows: int, columns: Sequence[int]) -> Iterable[pa.RecordBatch]:
        return file.iter_batches(rows, columns=[names[i] for i in columns], use_threads=False)

    return _arrow_table(name, [names], read)


def _exported_network(frame: pd.DataFrame, description: dict[str, Any]) -> xr.Dataset:
    dataset = frame.set_index(["time", "station"]).to_xarray()
    for name, (dims, attrs) in description["variables"].items():
        if name in dataset.data_vars:
            repeated = {dim: 0 for dim in ("time", "station") if dim not in dims}
            dataset[name] = dataset[name].isel(repeated, drop=True).assign_attrs(attrs)
    return dataset.assign_attrs(description["attrs"])


def _arrow_table(
    name: str, header: Rows, read: Callable[[int, Sequence[int]], Iterable[pa.RecordBatch]]
) -> Table:
    top = next(iter(read(HEAD_ROWS, range(len(header[0])))), None)
    cells = [as_text(_plain(column)) for column in (top.columns if top else [])]

    def batches(wanted: Wanted) -> Iterator[Batch]:
        first_row, columns = wanted.first_row, wanted.columns
        row, skip = 1, first_row - len(header)
        for batch in read(max(BATCH_CELLS // len(columns), HEAD_ROWS), columns):
            arrays = dict(zip(columns, map(_plain, batch.slice(skip).columns), strict=True))
            yield Batch(arrays, np.arange(row + skip, row + batch.num_rows))
            row, skip = row + batch.num_rows, 0

    return Table(name, header + [list(row) for row in zip(*cells, strict=True)], batches)


def _plain(column: pa.Array) -> pa.Array:
    """Narrow Arrow's many types to numbers, stamps and text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.dictionary_decode())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        return column
    if pa.types.is_decimal(kind):  # by way of text, which rounds correctly
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_duration(kind) or pa.types.is_nested(kind):
        return pa.array([_text(cell) for cell in column.to_pylist()])
    return column.cast(pa.string())


def _frame_column(column: pd.Series) -> pa.Array:
    if column.dtype == object or isinstance(column.dtype, pd.PeriodDtype):
        return _mixed_column(column.astype(object).where(column.notna(), "").tolist())
    return pa.array(column, from_pandas=True)


def _mixed_column(cells: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, cells))
    if kinds <= {float, int}:
        return pa.array(np.array(cells, dtype=float))
    if kinds == {datetime.datetime} and not any(cell.tzinfo for cell in cells):
        return pa.array(cells)
    # The exponent keeps a true 1.234 from being taken for text with a thousands mark.
    texts = {cell: _text(cell, exponent=True) for cell in dict.fromkeys(cells)}
    return pa.array([texts[cell] for cell in cells], pa.string())


def _text(cell: Any, exponent: bool = False) -> str:
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        text = repr(float(cell))
        return text + "e0" if exponent and text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if cell is None else str(cell).strip()
