"""A table of cells, whatever file it came from."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airweft.jobs.errors import InputError

HEAD_ROWS = 150
BATCH_CELLS = 2_000_000

Rows = list[list[str]]
Index = NDArray[np.integer]


@dataclass
class Batch:
    """Some rows of the wanted columns, with their row numbers as an editor shows them."""

    columns: dict[int, pa.Array]
    rows: NDArray[np.int64]
    short_rows: int = 0

    def take(self, positions: NDArray[np.intp]) -> "Batch":
        columns = {index: column.take(positions) for index, column in self.columns.items()}
        for index, column in columns.items():
            if pa.types.is_dictionary(column.type):  # or it would list values that are gone
                columns[index] = column.dictionary_decode()
        return Batch(columns, self.rows[positions])


@dataclass(frozen=True)
class Wanted:
    """The rows and columns to read. A text file may parse `numeric` ones as it goes."""

    first_row: int  # of the head
    columns: Sequence[int]
    numeric: Collection[int] = ()
    decimal: str = "."
    missing_words: Collection[str] = ()
    repetitive: Collection[int] = ()  # these may come as dictionary arrays


@dataclass
class Table:
    """`head` is the first rows as text; `batches` streams the rows from there on."""

    name: str  # for messages
    head: Rows
    batches: Callable[[Wanted], Iterator[Batch]]
    hints: list[str] = field(default_factory=list)  # names of the sheet and file, nearest first
    optional: bool = False  # a note or legend that lies among the data may be passed over

    def error(self, row: int | None, problem: str) -> InputError:
        return InputError(f"{self.name}{'' if row is None else f', row {row}'}: {problem}")


def distinct(column: pa.Array) -> tuple[pa.Array, Index]:
    """A column's distinct values, null among them, and each row's position in those."""
    encoded = column
    if not pa.types.is_dictionary(column.type):
        encoded = pc.dictionary_encode(column, null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


def distinct_pairs(left: Index, right: Index, right_count: int) -> tuple[Index, Index, Index]:
    """The left and right halves of the pairs that occur, and each row's position in those."""
    codes = left.astype(np.int64) * right_count + right
    if codes.max(initial=0) <= 8 * len(codes):  # a table of all pairs is quicker than hashing
        occurs = np.bincount(codes) > 0
        pairs, index = np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[codes]
    else:
        pairs, index = np.unique(codes, return_inverse=True)
    return pairs // right_count, pairs % right_count, index


def first_positions(index: Index, count: int) -> NDArray[np.intp]:
    """Where each of `count` distinct values first appears."""
    firsts = np.full(count, len(index), np.intp)
    np.minimum.at(firsts, index, np.arange(len(index)))
    return firsts


def as_text(column: pa.Array) -> list[str]:
    return [(cell or "").strip() for cell in column.cast(pa.string()).to_pylist()]


def labels(*columns: pa.Array) -> tuple[list[tuple[str, ...]], Index]:
    """The distinct combinations of some columns as text, and each row's position in those."""
    values, index = distinct(columns[0])
    found: list[tuple[str, ...]] = [(text,) for text in as_text(values)]
    for column in columns[1:]:
        values, other = distinct(column)
        texts = as_text(values)
        if len(texts) == 1:
            found = [(*label, texts[0]) for label in found]
            continue
        left, right, index = distinct_pairs(index, other, len(texts))
        found = [(*found[i], texts[j]) for i, j in zip(left.tolist(), right.tolist(), strict=True)]
    return found, index
