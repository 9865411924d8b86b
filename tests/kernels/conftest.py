"""The reference tests run on the device that AIRWEFT_TEST_DEVICE names: cpu, gpu or simulator."""

import os

import pytest

from airweft.kernels.device import resolve

NAME = os.environ.get("AIRWEFT_TEST_DEVICE", "cpu")


@pytest.fixture(scope="session")
def device():
    if NAME != "simulator":
        return resolve(NAME, threads=2)
    from tests.kernels.simulator import simulated_gpu

    return simulated_gpu()


@pytest.fixture(scope="session")
def rows():
    """Training rows in a test's table. The simulator runs each CUDA thread in Python."""
    return 30 if NAME == "simulator" else 600
