"""Writing a file or folder so that a failure leaves the old one, or nothing."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airweft.jobs.errors import InputError


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a place to write beside `path`, and move the result to `path` on success."""
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{path.name}.", dir=path.parent))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
    draft, previous = scratch / path.name, scratch / f"{path.name}.previous"
    try:
        yield draft
        if path.is_dir():  # a folder cannot be renamed over another
            path.rename(previous)
        draft.replace(path)
    finally:
        if previous.exists() and not path.exists():
            previous.rename(path)
        shutil.rmtree(scratch, ignore_errors=True)
