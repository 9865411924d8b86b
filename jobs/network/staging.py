"""Writing a file or folder so that a failure leaves the old one, or nothing."""

import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from airweft.jobs.errors import InputError


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a place to write beside `path`, and move the result to `path` on success."""
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=_prefix(path), dir=path.parent))
    except OSError as error:
        raise _unwritable(path, error) from error
    draft = scratch / path.name
    try:
        yield draft
        if path.is_dir():  # a folder cannot be renamed over another
            path.rename(scratch / f"{path.name}.previous")
        draft.replace(path)
    finally:
        _clear(scratch, path)


def _prefix(path: Path) -> str:
    return f".{path.name}.unfinished-"


def _clear(scratch: Path, path: Path) -> None:
    previous = scratch / f"{path.name}.previous"
    if previous.exists() and not path.exists():
        previous.rename(path)
    shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make writers of `path` take turns, so that two appends cannot lose each other's data."""
    path = path.resolve()
    marker = path.with_name(f".{path.name}.lock")
    while True:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            handle = marker.open("a")
        except OSError as error:
            raise _unwritable(path, error) from error
        with handle:
            with suppress(OSError):  # some cluster file systems have no locks
                fcntl.flock(handle, fcntl.LOCK_EX)
            if os.fstat(handle.fileno()).st_nlink:  # else the writer before us removed this one
                try:
                    for scratch in path.parent.glob(glob.escape(_prefix(path)) + "*"):
                        _clear(scratch, path)  # left by a writer that was killed
                    yield
                finally:
                    marker.unlink(missing_ok=True)
                return


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.")
