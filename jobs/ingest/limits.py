"""Sizes past which input is refused. Each is far above a national network's."""

from airweft.jobs.errors import InputError

ROWS = 2_000_000_000
COLUMNS = 50_000
STATIONS = 50_000
QUANTITIES = 2_000
FIRST_YEAR, LAST_YEAR = 1950, 2099
CELLS_PER_QUANTITY = 500_000_000
UNPACKED_BYTES = 500 * 10**9
PACKING_RATIO = 500  # tables shrink 3 to 100 times
IN_MEMORY_BYTES = 2 * 10**9  # a workbook, or a packed file that is not text, is read whole
LINE_BYTES = 1_000_000


def check(count: int, limit: int, what: str, where: str = "The input") -> None:
    if count > limit:
        raise InputError(
            f"{where} has more than {limit:,} {what}, which is the limit. "
            "Check the file, or ingest it in parts."
        )
