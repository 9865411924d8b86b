"""From published files to a network.

    sources → table → layout → reader → collector → assemble → cleaning → store

`publishers` holds what is particular to each agency; the rest knows none of them.
"""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr


def ingest(files: Any, out: str | os.PathLike[str] | None = None, **options: Any) -> "xr.Dataset":
    """Read measurements into a network, and store it at `out` if that is given.

    `files` is a path, folder, glob, DataFrame or Dataset, or a list of them. `options` are the
    fields of `IngestOptions`. What was understood and done is in `attrs["summary"]`.
    """
    # Imported here so that the command line can list the options without loading pandas.
    from airweft.jobs.ingest.options import IngestOptions
    from airweft.jobs.ingest.pipeline import run

    return run(files, out, IngestOptions.parse(options))
