"""Rows without a readable time: blank lines, notes and footers are counted; the rest are errors."""

import re
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from airweft.jobs.ingest.layout import Layout
from airweft.jobs.ingest.numbers import looks_numeric
from airweft.jobs.ingest.table import Batch, Table, labels
from airweft.jobs.ingest.vocabulary import key, words

_SUMMARY = re.compile(
    r"(sub)?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|count|std|"
    r"promedio|media|moyenne|summe|mittelwert|ortalama|toplam"
)


def count_undated(
    table: Table, layout: Layout, batch: Batch, dated: NDArray[np.bool_]
) -> Counter[str]:
    positions = np.flatnonzero(~dated)
    last_dated = np.flatnonzero(dated)[-1] if dated.any() else -1
    columns, time = list(batch.columns), sorted(layout.header.time.values())
    measured = [column for series in layout.series for column in series.columns]
    header = table.head[layout.header.row]
    header_keys = {column: key(header[column]) for column in columns if column < len(header)}
    found, index = labels(*batch.take(positions).columns.values())
    counts = Counter[str]()
    for at, count in enumerate(np.bincount(index).tolist()):
        cells = dict(zip(columns, found[at], strict=True))
        stamp = " ".join(cells[column] for column in time).strip()
        keys = {column: key(cells[column]) for column in header_keys}
        if not any(cells.values()):
            counts["blank"] += count
        elif keys == header_keys:
            counts["repeated headers"] += count
        elif sum(map(bool, set(keys.values()) & set(header_keys.values()))) > 1:
            row = batch.rows[positions[np.argmax(index == at)]]
            raise table.error(row, "a second table starts here. Give each a file of its own.")
        elif not any(looks_numeric(cells[column]) for column in measured) or _sums_up(
            cells, layout, dateless=not re.match(r"\d", stamp)
        ):
            counts["notes or footers"] += count
        else:
            position = positions[np.argmax(index == at)]
            if position > last_dated >= 0 and re.fullmatch(r"\D{4,}", stamp) and len(found) > 3:
                counts["notes or footers"] += count  # one line in a block of statistics
                continue
            problem = f"{stamp[:60]!r} is not a date and time" if stamp else "the time is blank"
            raise table.error(
                batch.rows[position],
                f"{problem}. Write it as 2024-01-31 13:00, or name the right --time-column.",
            )
    return counts


def _sums_up(cells: dict[int, str], layout: Layout, dateless: bool) -> bool:
    """Whether a row says it is a total or mean. Beside a bad date, only in a spare column."""
    spare = cells.keys() - set(layout.columns())
    texts = (text for column, text in cells.items() if dateless or column in spare)
    return any(_SUMMARY.fullmatch(word) for text in texts for word in words(text)[:3])
