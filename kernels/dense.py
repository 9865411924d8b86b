"""Dense mathematics in JAX, written for one problem and run for a batch of them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.linalg  # noqa: F401  JAX borrows this LAPACK; loaded now, thread limits reach it

from airweft.kernels.device import Array, Device


def pad_rows(device: Device, array: Array, fill: float = 0) -> Array:
    """Axis 1 padded to 2ᵏ or 1.5 × 2ᵏ rows, so that JAX compiles once for folds of like size."""
    rows = array.shape[1]
    step = max(128, 2 ** (rows.bit_length() - 2))
    shape = (len(array), -(-max(rows, 1) // step) * step, *array.shape[2:])
    padded = device.empty(shape, array.dtype)
    padded[:, :rows] = array
    padded[:, rows:] = fill
    return padded


class Dense:
    """A JAX function of one problem, called as `function(device, *arrays)`.

    Arrays and results have a leading axis of problems: `vmap` on a GPU, and a loop on the CPU,
    where that is faster. Float64 and full-precision products hold for the call alone.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.__doc__ = function.__doc__
        self.single = jax.jit(function)
        self.batched = jax.jit(jax.vmap(function))

    def __call__(self, device: Device, *arrays: Any) -> Any:
        if device.is_gpu:
            return _run_batch(device, self.batched, arrays)

        def run_one(problem: int) -> Any:
            return self._run_single(jax.tree.map(lambda array: array[problem], arrays))

        results = device.map(run_one, range(len(jax.tree.leaves(arrays)[0])))
        return jax.tree.map(lambda *parts: np.stack(parts), *results)

    def _run_single(self, arrays: Any) -> Any:
        return _run_on_host(self.single, arrays)


class Factorising(Dense):
    """A `Dense` function that factorises or solves a stack of matrices; one runs at a time.

    On the CPU jaxlib deals such a stack to its thread pool and waits, on a thread of that pool.
    As many at once as the pool has threads would wait for each other for ever.
    """

    _turn = threading.Lock()

    def _run_single(self, arrays: Any) -> Any:
        with self._turn:
            return super()._run_single(arrays)


def _run_on_host(function: Any, arrays: Any) -> Any:
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        return jax.tree.map(np.array, function(*arrays))


def _run_batch(device: Device, function: Any, arrays: Any) -> Any:
    if device.xp is np:  # the CUDA simulator
        return _run_on_host(function, arrays)
    arrays = jax.tree.map(device.put, arrays)
    device.release()
    device.wait()
    with jax.enable_x64(), jax.default_matmul_precision("highest"):
        results = jax.block_until_ready(function(*jax.tree.map(jax.dlpack.from_dlpack, arrays)))
    # Copied, because JAX may reuse a buffer as soon as it is dropped, ahead of CuPy's stream.
    copies = jax.tree.map(lambda result: device.xp.from_dlpack(result).copy(), results)
    device.wait()
    return copies
