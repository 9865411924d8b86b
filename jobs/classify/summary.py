"""From one station's folds to its answer and its rows of every table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from airweft.jobs.classify.choice import Choice, choose, resampling
from airweft.jobs.classify.config import BASELINES, ClassifyOptions
from airweft.jobs.classify.items import FoldResult
from airweft.jobs.models import scores


@dataclass(frozen=True)
class Findings:
    """One station's results. `confusion` is (folds, candidates, observed, predicted)."""

    answer: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    classes: dict[int, str]
    winner: int
    confusion: np.ndarray
    edges: np.ndarray  # (folds, classes - 1)
    block_days: float


def class_names(options: ClassifyOptions) -> list[str]:
    if not options.edges:
        return ["Q1", "Q2", "Q3", "Q4"]
    limits = [f"{edge:.10g}" for edge in options.edges]
    between = [f"{low} to {high}" for low, high in pairwise(limits)]
    return [f"up to {limits[0]}", *between, f"over {limits[-1]}"]


def summarise(
    results: Sequence[FoldResult], options: ClassifyOptions, blocks: int, block_days: float
) -> Findings:
    candidates = pd.DataFrame(options.candidates, columns=["features", "model"])
    naive = candidates["model"].isin(BASELINES).to_numpy()
    reasons = np.array([_reason(own) for own in zip(*(r.failures for r in results), strict=True)])
    failed = reasons != ""
    # A model that failed anywhere was not scored on the same rows as the others.
    eligible = np.flatnonzero(~naive & ~failed)
    baselines = candidates[naive].drop_duplicates("model").index.to_numpy()
    choice = choose(results, eligible if len(eligible) else baselines, blocks)

    confusion = np.stack([result.confusion for result in results])
    confusion[:, failed] = 0
    classes = _classes(confusion, options)
    matrices = confusion[..., list(classes), :][..., list(classes)]
    test = resampling(results, "test", blocks)
    baseline = baselines[scores.accuracy(matrices.sum(0))[baselines].argmax()]

    summary = candidates.assign(**_overall(matrices, matrices[:, [baseline]], test))
    fitted = ~naive & ~failed
    summary.loc[fitted, "p_value"] = scores.holm(summary.loc[fitted, "p_value"].to_numpy())
    summary["validation_accuracy"] = np.where(failed, np.nan, choice.validation)
    summary["status"] = np.select(
        [failed, naive, summary.index == choice.winner, summary.index.isin(choice.ties)],
        ["failed", "baseline", "best", "tie"],
        "worse",
    )
    summary["reason"] = reasons

    by_class = candidates.merge(pd.DataFrame({"class": list(classes.values())}), how="cross")
    pooled = matrices.sum(0)
    by_class = by_class.assign(
        **{name: values.ravel() for name, values in scores.class_scores(pooled).items()},
        share=(pooled.sum(-1) / np.where(failed, np.nan, pooled.sum((1, 2)))[:, None]).ravel(),
    )
    tables = {
        "summary": summary.sort_values("validation_accuracy", ascending=False, kind="stable"),
        "scores": by_class,
        "features": _features(results),
        "dropped": _dropped(results),
    }
    answer = _answer(candidates["model"], choice, matrices, baselines, baseline, test)
    answer = candidates.loc[choice.winner].to_dict() | answer
    edges = np.stack([result.edges for result in results])
    return Findings(answer, tables, classes, choice.winner, confusion, edges, block_days)


def _reason(failures: Sequence[str]) -> str:
    reasons = [reason for reason in failures if reason]
    return f"{reasons[0]} (in {len(reasons)} of {len(failures)} folds)" if reasons else ""


def _classes(confusion: np.ndarray, options: ClassifyOptions) -> dict[int, str]:
    """Names by number. A quartile that ties leave empty is merged into the one below it."""
    names = class_names(options)
    if options.edges:
        return dict(enumerate(names))
    used = confusion.sum((0, 1, 2)) + confusion.sum((0, 1, 3))
    starts = [0, *(number for number in range(1, 4) if used[number])]
    return {low: "+".join(names[low:high]) for low, high in pairwise([*starts, 4])}


def _overall(
    matrices: np.ndarray, baseline: np.ndarray, test: scores.Resampling
) -> dict[str, np.ndarray]:
    """Pooled scores with their intervals, for matrices of shape (folds, models, K, K)."""
    pooled = matrices.sum(0)
    gains = scores.accuracy(matrices) - scores.accuracy(baseline)
    margin = scores.accuracy(pooled) - scores.accuracy(baseline.sum(0))
    columns: dict[str, np.ndarray] = {}
    for name, centre, by_fold, least in [
        ("accuracy", scores.accuracy(pooled), scores.accuracy(matrices), 0),
        ("kappa", scores.weighted_kappa(pooled), scores.weighted_kappa(matrices), -1),
        ("margin", margin, gains, -1),
    ]:
        half = test.half_width(by_fold)
        low, high = np.maximum(centre - half, least), np.minimum(centre + half, 1)
        columns |= {name: centre, f"{name}_low": low, f"{name}_high": high}
    # A class that never occurs has no d1, and is left out of the mean.
    columns["d1"] = pd.DataFrame(scores.class_scores(pooled)["d1"]).mean(axis=1).to_numpy()
    return columns | {"p_value": test.p_value(gains, margin)}


def _answer(
    models: pd.Series,
    choice: Choice,
    matrices: np.ndarray,
    baselines: np.ndarray,
    baseline: int,
    test: scores.Resampling,
) -> dict[str, Any]:
    """The scores of whichever model each fold chose without seeing its test rows."""
    chosen = matrices[np.arange(len(matrices)), choice.by_fold][:, None]
    overall = _overall(chosen, matrices[:, [baseline]], test)
    accuracy = scores.accuracy(matrices.sum(0))
    return {
        **{name: float(values[0]) for name, values in overall.items()},
        "baseline": models[baseline],
        **{models[number]: float(accuracy[number]) for number in baselines},
        "chosen": float(np.mean(choice.by_fold == choice.winner)),
        "ties": len(choice.ties),
    }


def _features(results: Sequence[FoldResult]) -> pd.DataFrame:
    """Inputs by the share of folds in which mRMR chose them, then by their mean place."""
    places = [(name, n + 1.0) for result in results for n, name in enumerate(result.ranking)]
    by_name = pd.DataFrame(places, columns=["feature", "place"]).groupby("feature")["place"]
    table = pd.DataFrame({"chosen": by_name.size() / len(results), "mean_rank": by_name.mean()})
    table = table.reset_index().sort_values(["chosen", "mean_rank"], ascending=[False, True])
    table.insert(0, "rank", np.arange(len(table)) + 1)
    return table


def _dropped(results: Sequence[FoldResult]) -> pd.DataFrame:
    counts = Counter(pair for result in results for pair in result.dropped.items())
    rows = [(name, reason, folds) for (name, reason), folds in sorted(counts.items())]
    return pd.DataFrame(rows, columns=["feature", "reason", "folds"]).astype({"folds": int})
