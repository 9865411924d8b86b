"""The GPU path, checked without a GPU."""

import importlib
import importlib.util
import os
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import airweft.kernels
from airweft.kernels.dense import Dense
from airweft.kernels.team import Kernel

ROOT = Path(__file__).parents[2]


def every(kind):
    """The package's kernels of a kind, by name. A team of one marks a loop for the CPU alone."""
    modules = pkgutil.walk_packages(airweft.kernels.__path__, "airweft.kernels.")
    return {
        f"{value.function.__module__}:{value.function.__name__}"
        for module in modules
        if not module.name.endswith("_cuda")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, kind) and getattr(value, "team", 0) != 1
    }


def python(*arguments, **environment):
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    """Runs the kernels' reference tests in the simulator, and returns what they launched."""
    folder = tmp_path_factory.mktemp("launches")
    python(
        *("pytest", "-qx", "-p", "no:cacheprovider", "tests/kernels/reference"),
        NUMBA_ENABLE_CUDASIM="1",
        AIRWEFT_TEST_DEVICE="simulator",
        AIRWEFT_LAUNCHES=str(folder),
    )
    return folder


def test_every_cuda_kernel_passes_its_reference_test_in_the_simulator(launches):
    launched = {pickle.loads(path.read_bytes())[0] for path in launches.glob("*.cuda")}
    assert launched == every(Kernel)


def test_every_jax_kernel_lowers_for_cuda_at_full_precision(launches):
    lowered = {path.stem: path.read_text() for path in launches.glob("*.jax")}
    assert set(lowered) == every(Dense)
    products = [line for text in lowered.values() for line in text.split("\n") if "dot_gen" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


def test_every_cuda_kernel_compiles_for_sm_90(launches):
    if not importlib.util.find_spec("numba_cuda"):
        pytest.skip("numba-cuda is not installed")
    python("tests.kernels.ptx", str(launches))
    compiled = {path.stem for path in launches.glob("*.ptx") if ".target sm_90" in path.read_text()}
    assert compiled == every(Kernel)
