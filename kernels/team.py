"""Branchy loops written once, and compiled by Numba for the CPU or for CUDA.

A kernel does one *task* with a *team* of threads. On a GPU the team is a block. On the CPU it is
one thread: `lane()` is 0, `lanes()` is 1 and barriers vanish, so that a loop over
`range(lane(), n, lanes())` is a plain loop that LLVM vectorises. The functions here are the CPU
forms of the team's operations; `team_cuda.py` has the others.
"""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba

from airweft.kernels.device import Array, Device

F = TypeVar("F", bound=Callable[..., Any])

# True on the CPU. A kernel tests it where the two devices need loops of different shape.
SERIAL = True

# NaN and infinity keep their meaning. Kernels never allocate, so they need no reference counts.
CPU_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"contract", "reassoc", "nsz"},
    "error_model": "numpy",
    "_nrt": False,
}
_building = threading.RLock()


def portable(function: F) -> F:
    """Mark a function that kernels call. It is compiled for whichever device calls it."""
    function.portable = True  # type: ignore[attr-defined]
    return function


@portable
def lane() -> int:
    """This thread's place in its team."""
    return 0


@portable
def lanes() -> int:
    """The number of threads in the team."""
    return 1


@portable
def barrier() -> None:
    """Wait for the whole team, and see what it wrote."""


@portable
def team_max(key: Any) -> Any:
    """The greatest of the team's int64 keys. Also a barrier."""
    return key


@portable
def add_to(array: Array, index: Any, amount: Any) -> Any:
    """Add to an element that other threads add to as well; returns its old value."""
    old = array[index]
    array[index] = old + amount
    return old


def retarget(
    function: Any, compile_one: Callable[[Any], Any], done: dict[Any, Any], serial: bool
) -> Any:
    """`function` compiled, with each portable function that it calls compiled likewise.

    `done` maps functions to their compiled forms, and gains all those that were reached.
    """
    if function not in done:
        scope = {**function.__globals__, "SERIAL": serial}
        for name in function.__code__.co_names:
            if getattr(scope.get(name), "portable", False):
                scope[name] = retarget(scope[name], compile_one, done, serial)
        done[function] = compile_one(FunctionType(function.__code__, scope))
    return done[function]


def body(task: int, *arguments: Any) -> None:
    """The name under which an entry point finds its kernel; `entry_point` rebinds it."""


def _run_tasks(start: int, stop: int, arguments: tuple[Any, ...]) -> None:
    for task in range(start, stop):
        body(task, *arguments)


def entry_point(template: Any, compiled: Any, reached: dict[Any, Any]) -> FunctionType:
    """A copy of `template` that calls `compiled`, named after all the source that it reaches.

    Numba's disk cache goes by name and does not notice an edit to a function in another file.
    """
    files = sorted({function.__code__.co_filename for function in reached})
    digest = hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()
    entry = FunctionType(template.__code__, {**template.__globals__, "body": compiled})
    entry.__name__ = entry.__qualname__ = f"{list(reached)[-1].__name__}_{digest[:12]}"
    return entry


class Kernel:
    """A function of (task, *arguments), run for every task by `kernel(device, tasks, ...)`."""

    def __init__(self, function: Callable[..., None], team: int) -> None:
        self.function = function
        self.team = team
        self.__doc__ = function.__doc__

    @cached_property
    def cpu(self) -> Any:
        reached: dict[Any, Any] = {}
        inner = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **CPU_OPTIONS)
        compiled = retarget(self.function, inner, reached, serial=True)
        return numba.njit(cache=True, **CPU_OPTIONS)(entry_point(_run_tasks, compiled, reached))

    @cached_property
    def cuda(self) -> Any:
        from airweft.kernels.team_cuda import CudaKernel

        return CudaKernel(self.function, self.team)

    def __call__(self, device: Device, tasks: int, *arguments: Any, team: int = 0) -> None:
        """Run every task. On a GPU, `team` asks for fewer threads than the kernel allows."""
        if tasks == 0:
            return
        with _building:
            run = self.cuda if device.is_gpu else self.cpu
        if device.is_gpu:
            run(tasks, team or self.team, arguments)
        elif device.threads == 1:
            run(0, int(tasks), arguments)
        else:
            step = -(-int(tasks) // (8 * device.threads))
            starts = range(0, tasks, step)
            device.map(lambda start: run(start, min(start + step, int(tasks)), arguments), starts)


def kernel(team: int) -> Callable[[Callable[..., None]], Kernel]:
    """Make a `Kernel` whose team on a GPU has up to this many threads."""
    return lambda function: Kernel(function, team)
