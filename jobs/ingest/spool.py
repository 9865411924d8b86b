"""Arrays kept for later: in memory while they are few, then in a temporary file."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

MEMORY_BYTES = 2**29


@dataclass(frozen=True, slots=True)
class _Spilled:
    position: int
    dtype: np.dtype
    shape: tuple[int, ...]


Held = NDArray | _Spilled


class Spool:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._in_memory = 0

    def put(self, array: NDArray) -> Held:
        if self._in_memory + array.nbytes <= MEMORY_BYTES or array.size <= 1:
            self._in_memory += array.nbytes
            return array
        self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        position = self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(array).data)
        return _Spilled(position, array.dtype, array.shape)

    def get(self, held: Held) -> NDArray:
        if isinstance(held, np.ndarray):
            return held
        assert self._file is not None
        self._file.seek(held.position)
        size = int(np.prod(held.shape)) * held.dtype.itemsize
        return np.frombuffer(self._file.read(size), held.dtype).reshape(held.shape)

    def close(self) -> None:
        if self._file:
            self._file.close()
