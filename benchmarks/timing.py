"""Running airweft over folds as a study does, and what a benchmark's record says of the machine."""

from __future__ import annotations

import json
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from airweft.jobs.models.classifiers import Failure, batch_size, evaluate
from airweft.jobs.models.problems import Problem
from airweft.jobs.models.selection import rank_features
from airweft.kernels.device import Device, cores
from benchmarks.tables import CLASSES

MRMR = "mrmr"
LIBRARIES = (
    *("numpy", "jax", "numba", "numba-cuda", "cupy-cuda13x", "scikit-learn", "KDEpy", "lightgbm"),
    *("scikit-learn-intelex", "imbalanced-learn", "torch", "cuml-cu13", "xgboost", "xgboost-cu13"),
)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def run_folds(
    table: np.ndarray, problems: Sequence[Problem], names: Sequence[str], device: Device
) -> list[dict[str, np.ndarray]]:
    """Each fold's predicted classes by model, or its top ten columns; one batch a core."""
    size = min(batch_size(*table.shape, device), -(-len(problems) // device.threads))
    batches = [problems[start : start + size] for start in range(0, len(problems), size)]
    share = replace(device.serial(), threads=max(1, device.threads // len(batches)))

    def compute(batch: Sequence[Problem]) -> list[dict[str, np.ndarray]]:
        if list(names) == [MRMR]:
            return [{MRMR: top} for top in rank_features(table, batch, 10, CLASSES, share)]
        results = evaluate(table, batch, names, CLASSES, share)
        return [{name: _classes(name, own) for name, own in fold.items()} for fold in results]

    with threadpool_limits(1, "blas"):
        return [fold for batch in device.map(compute, batches) for fold in batch]


def _classes(name: str, scores: np.ndarray | Failure) -> np.ndarray:
    if isinstance(scores, Failure):
        raise RuntimeError(f"{name}: {scores.reason}")
    return scores.argmax(axis=1)


def accuracy(problem: Problem, classes: np.ndarray, thin: int = 1) -> float:
    return float((classes == problem.labels[problem.query][::thin]).mean())


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Write the figures as JSON, with the date, the processor and the libraries' versions."""
    installed = {
        (own.name or "").lower().replace("_", "-"): own.version for own in metadata.distributions()
    }
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(": ")[1] for line in lines if line.startswith("model name")]
    machine = {
        "date": date.today().isoformat(),
        "processor": names[0] if names else platform.processor(),
        "cores": cores(),
        "python": platform.python_version(),
        "versions": {
            name: installed[name.lower()] for name in LIBRARIES if name.lower() in installed
        },
    }
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(machine | rounded, indent=1) + "\n")
