"""Time and peak memory of one fold at ten times the rows: `python -m benchmarks.scale`."""

from __future__ import annotations

import argparse
import resource

from airweft.jobs.models.presets import CHANGE_BOOST, FAMILIES
from airweft.kernels.device import own_process, resolve
from benchmarks import tables
from benchmarks.timing import accuracy, run_folds, timed


def main() -> None:
    groups = FAMILIES | {CHANGE_BOOST: (CHANGE_BOOST,)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=groups, default=list(groups))
    parser.add_argument("--rows", type=int, default=10 * tables.ROWS)
    parser.add_argument("--memory", type=float, default=3, help="the budget, in GB")
    options = parser.parse_args()
    own_process()
    table, level = tables.simulated(options.rows)
    (fold,) = tables.folds(table, level, 1)
    device = resolve("cpu", memory=int(options.memory * 1e9))
    print(f"Simulated, {table.shape}, {device.threads} threads, {options.memory} GB allowed")
    print("| Family | Seconds | Peak GB so far | Best accuracy |\n|---|---|---|---|")
    for family in options.families:
        seconds, (classes,) = timed(lambda f=family: run_folds(table, [fold], groups[f], device))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        best = max(accuracy(fold, own) for own in classes.values())
        print(f"| {family} | {seconds:.1f} | {peak:.2f} | {best:.3f} |", flush=True)


if __name__ == "__main__":
    main()
