"""The classifier study on a simulated port city, from nothing to a report."""

import os
from pathlib import Path
from typing import Any

from airweft.jobs.classify.run import Classification, classify
from airweft.jobs.network.dataset import write_network
from airweft.jobs.network.simulator import simulate

_STUDY = {"target": "NO2", "station": "Harbour", "repeats": 4}


def demo(out: str | os.PathLike[str] = "demo", **options: Any) -> Classification:
    """Write a simulated network and a run of `classify` on it. Other keywords go to `classify`."""
    network = Path(out) / "simulated-port.zarr"
    if not network.exists():
        write_network(simulate(), network)
    return classify(network, out=Path(out) / "classify", **(_STUDY | options))
