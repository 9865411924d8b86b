"""A GPU made of Numba's simulator and NumPy, which records what is launched on it."""

import os
import pickle
import sys
from pathlib import Path

import jax
import numpy as np
from numba import cuda

from airweft.kernels import dense, team_cuda
from airweft.kernels.device import Device

TEAM = 3


class RunningKernel:
    """`numba.cuda` as a kernel sees it.

    The simulator swaps a module's `cuda` in and out around each device function, which races
    between threads. This looks it up instead.
    """

    def __getattr__(self, name):
        return getattr(cuda.simulator.kernel._get_kernel_context(), name)

    def jit(self, function=None, device=False, **options):
        return (lambda function: function) if device else cuda.jit(function)


def describe(argument):
    if isinstance(argument, np.ndarray):
        return f"{argument.dtype}{argument.ndim}{argument.flags.c_contiguous}"
    if isinstance(argument, tuple):
        return "".join(map(describe, argument))
    return type(argument).__name__


def simulated_gpu():
    record = Path(os.environ["AIRWEFT_LAUNCHES"])
    sys.setswitchinterval(1e-5)  # the simulator's barriers poll
    team_cuda.cuda, team_cuda.FAN_IN = RunningKernel(), 2
    launch, call = team_cuda.CudaKernel.__call__, dense.Dense.__call__

    def launch_and_record(self, tasks, _, arguments):
        name = f"{self.function.__module__}:{self.function.__name__}"
        path = record / f"{abs(hash(name + describe(arguments)))}.cuda"
        path.write_bytes(pickle.dumps((name, arguments)))
        launch(self, tasks, TEAM, arguments)

    def lower_and_call(self, device, *arrays):
        path = record / f"{self.function.__module__}:{self.function.__name__}.jax"
        if not path.exists():
            with jax.enable_x64(), jax.default_matmul_precision("highest"):
                lowered = self.batched.trace(*arrays).lower(lowering_platforms=("cuda",))
            path.write_text(lowered.as_text())
        return call(self, device, *arrays)

    team_cuda.CudaKernel.__call__, dense.Dense.__call__ = launch_and_record, lower_and_call
    return Device("gpu", "CUDA simulator", memory=2**30)
