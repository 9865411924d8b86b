"""The team's operations on a GPU, where a team is a block of CUDA threads."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

# numba-cuda 0.30 reads this alias, which NumPy 2.5 removed.
if not hasattr(np, "row_stack"):
    setattr(np, "row_stack", np.vstack)  # noqa: B010

from numba import cuda

from airweft.kernels import team
from airweft.kernels.device import Array
from airweft.kernels.team import body

FAN_IN = 16
KEY = np.dtype(np.int64)


def lane() -> int:
    return cuda.threadIdx.x


def lanes() -> int:
    return cuda.blockDim.x


def barrier() -> None:
    cuda.syncthreads()


def team_max(key: Any) -> Any:
    # Sized at launch: a static array would be defined once for each caller, and fail to link.
    keys = cuda.shared.array(0, KEY)
    me, size = cuda.threadIdx.x, cuda.blockDim.x
    keys[me] = key
    cuda.syncthreads()
    if me < FAN_IN:
        for other in range(me + FAN_IN, size, FAN_IN):
            key = max(key, keys[other])
        keys[size + me] = key
    cuda.syncthreads()
    for other in range(min(FAN_IN, size)):
        key = max(key, keys[size + other])
    return key


def add_to(array: Array, index: Any, amount: Any) -> Any:
    return cuda.atomic.add(array, index, amount)


def _run_task(arguments: tuple[Any, ...]) -> None:
    task: Any = np.int64(cuda.blockIdx.x)
    body(task, *arguments)


class CudaKernel:
    """A kernel compiled for CUDA: one block a task."""

    def __init__(self, function: Callable[..., None], size: int) -> None:
        on_device = cuda.jit(device=True, forceinline=True)
        reached = {
            getattr(team, operation.__name__): on_device(operation)
            for operation in (lane, lanes, barrier, team_max, add_to)
        }
        compiled = team.retarget(function, on_device, reached, serial=False)
        self.function = function
        self.entry = team.entry_point(_run_task, compiled, reached)
        self.compiled = cuda.jit(self.entry, cache=True, launch_bounds=size)

    def __call__(self, tasks: int, size: int, arguments: tuple[Any, ...]) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*Grid size.*under-utilization")
            self.compiled[int(tasks), size, 0, 8 * (size + FAN_IN)](arguments)
