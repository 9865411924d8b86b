"""The classifiers beside their fastest CPU peers, on Beijing: `python -m benchmarks.classify`."""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import warnings
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from airweft.jobs.models.presets import FAMILIES, PRESETS
from airweft.jobs.models.problems import Problem
from airweft.kernels.device import cores, own_process, resolve
from benchmarks import peers, tables
from benchmarks.timing import MRMR, accuracy, run_folds, timed, write_record

WEAK_PEERS = ("knn-cubic", "ensemble-boosted", "ensemble-rusboost")
STRONG = [name for name in PRESETS if name not in WEAK_PEERS]
# A peer's run is repeated, on further folds, until it has taken this many seconds.
ENOUGH = 4


def run_peer(name: str, at: int, threads: int, table: np.ndarray, problem: Problem) -> Any:
    """Seconds to fit and predict one fold, and the accuracy. Preprocessing is timed apart."""
    warnings.simplefilter("ignore")
    peer = peers.candidates(name, len(table))[at]
    x, y, queries = peers.prepare(table, problem)
    model = peer.make(x.shape[1], threads)
    if peer.library == "sklearnex" and "n_jobs" in model.get_params():
        model.set_params(n_jobs=threads)
    with threadpool_limits(threads):
        step = len(x) // 600 + 1  # a small fit first, to load and warm the library
        peer.make(x.shape[1], threads).fit(x[::step], y[::step]).predict(queries[:8])
        seconds, classes = timed(lambda: model.fit(x, y).predict(queries[:: peer.thin]))
    return seconds * peer.thin, accuracy(problem, classes, peer.thin)


def fastest_peer(pool: Executor, name: str, table: np.ndarray, folds: list[Problem]) -> Any:
    """The best library and way to use the cores: a process on each, or threads."""
    results = []
    for at, peer in enumerate(peers.candidates(name, len(table))):
        for processes in {cores(), 1} if peer.threaded else {cores()}:
            times: list[float] = []
            scores: list[float] = []
            while sum(times) * processes < ENOUGH and len(scores) + processes <= len(folds):
                jobs = [
                    pool.submit(run_peer, name, at, cores() // processes, table, fold)
                    for fold in folds[len(scores) :][:processes]
                ]
                seconds, accuracies = zip(*(job.result() for job in jobs), strict=True)
                times.append(statistics.mean(seconds) / processes)
                scores += accuracies
            results.append(
                {
                    "library": peer.library,
                    "processes": processes,
                    "seconds": statistics.median(times),
                    "folds": len(scores),
                    "thin": peer.thin,
                    "accuracy": 0 if name == MRMR else statistics.mean(scores),
                }
            )
    return min(results, key=lambda result: result["seconds"])


def compare(daily: bool, pool: Executor) -> dict[str, Any]:
    table, level = tables.beijing(daily)
    folds = tables.folds(table, level, (20 if daily else 5) * cores())
    device = resolve("cpu")
    first, _ = timed(lambda: run_folds(table, folds[: cores()], PRESETS, device))
    predicted = run_folds(table, folds, PRESETS, device)
    fastest = {}
    for name in PRESETS if daily else (*PRESETS, "lightgbm-30", f"{MRMR}-10"):
        peer = fastest[name] = fastest_peer(pool, name, table, folds)
        if name in PRESETS:
            same = zip(folds[: peer["folds"]], predicted, strict=False)
            own = [accuracy(fold, p[name][:: peer["thin"]], peer["thin"]) for fold, p in same]
            peer["airweft_accuracy"] = statistics.mean(own)
        print(name, peer, flush=True)
    preparing = statistics.median(timed(lambda f=f: peers.prepare(table, f))[0] for f in folds)

    def ratio(names: list[str], rivals: list[str] | None = None) -> dict[str, float]:
        some = folds if daily else folds[: 2 * cores()]
        run_folds(table, some[: cores()], names, device)
        runs = [timed(lambda: run_folds(table, some, names, device))[0] for _ in range(3)]
        own = statistics.median(runs) / len(some)
        peer = preparing / cores() + sum(fastest[name]["seconds"] for name in rivals or names)
        return {"airweft": own, "peers": peer, "ratio": peer / own}

    ratios = {"all 29": ratio(list(PRESETS))}
    if not daily:
        ratios["the 26 with strong peers"] = ratio(STRONG)
        for family, names in FAMILIES.items():
            ratios[family] = ratio([name for name in names if name in STRONG])
        for name in WEAK_PEERS[1:]:
            ratios[f"{name} against LightGBM"] = ratio([name], ["lightgbm-30"])
        ratios["mRMR"] = ratio([MRMR], [f"{MRMR}-10"])
    return {"shape": table.shape, "first_call": first, "ratios": ratios, "peers": fastest}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", choices=["hour", "day"], nargs="+", default=["hour", "day"])
    parser.add_argument("--out", type=Path, default=Path("benchmarks/records/classify.json"))
    options = parser.parse_args()
    own_process()
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn")) as pool:
        record = {step: compare(step == "day", pool) for step in options.step}
        # joblib's idle workers would keep their parents, and so this pool, from ever closing.
        for worker in multiprocessing.active_children():
            for child in psutil.Process(worker.pid).children():
                child.terminate()
    write_record(options.out, record)
    print("| Step | What | airweft, s a fold | Peers, s a fold | Ratio |\n|---|---|---|---|---|")
    for step, result in record.items():
        for what, row in result["ratios"].items():
            print(f"| {step} | {what} | {row['airweft']:.3g} | {row['peers']:.3g} |", end="")
            print(f" {row['ratio']:.1f}× |")
        if step == "hour":
            mean = statistics.geometric_mean(result["ratios"][name]["ratio"] for name in FAMILIES)
            print(f"| {step} | geometric mean of the families | | | {mean:.1f}× |")


if __name__ == "__main__":
    main()
