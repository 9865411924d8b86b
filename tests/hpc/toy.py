"""A study small enough to interrupt: `python -m tests.hpc.toy FOLDER [WORKERS]` runs it."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from airweft.hpc.execute import execute, open_pool
from airweft.hpc.store import RunStore
from airweft.hpc.study import Recipe

PLAN = [[f"a{n}" for n in range(5)], [f"b{n}" for n in range(4)]]
KEYS = [key for group in PLAN for key in group]


class Toy:
    """Options: `gpu`; `fail`, a key that raises; `stall` and `die`, files that act on key b0."""

    def __init__(self, spec="{}"):
        self.spec = spec
        self.options = json.loads(spec)
        self.batches = []

    def on_gpu(self):
        return self.options.get("gpu", False)

    def cores(self):
        return 2

    def batch_size(self, key, sharing):
        return 2

    def compute(self, keys, sharing):
        if self.options.get("fail") in keys:
            raise ZeroDivisionError("planted")
        while "b0" in keys and os.path.exists(self.options.get("stall", "")):
            time.sleep(0.02)
        if "b0" in keys and os.path.exists(self.options.get("die", "")):
            os.remove(self.options["die"])
            os.kill(os.getpid(), signal.SIGKILL)
        self.batches.append(list(keys))
        place = {
            "pid": np.array(os.getpid()),
            "sharing": np.array(sharing),
            "gpu": np.array(os.environ.get("CUDA_VISIBLE_DEVICES", "")),
        }
        return [{"value": value(key), **place} for key in keys]

    def recipe(self):
        return Recipe("tests.hpc.toy:Toy", self.spec)


def value(key):
    return np.random.default_rng(list(key.encode())).random(3)


def run(folder, study, **where):
    with (
        RunStore(folder, {"study": "toy"}) as store,
        open_pool(study, study.recipe, **where) as pool,
    ):
        computed = execute("Toy", PLAN, lambda: pool, store, quiet=True)
        return computed, store.read(KEYS)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    folder = Path(sys.argv[1])
    study = Toy(json.dumps({"stall": str(folder.parent / "stall")}))
    run(folder, study, workers=int(sys.argv[2]) or None)
