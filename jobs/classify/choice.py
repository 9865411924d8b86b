"""Choosing a model on validation rows, and scoring that choice honestly.

Over many folds, every row is a validation row somewhere and a test row elsewhere. A model that is
lucky on some rows therefore wins the pooled validation and carries the same luck into its test
score. So the choice is made again for each fold, blind to that fold's test rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from airweft.jobs.classify.items import FoldResult
from airweft.jobs.models import scores


@dataclass(frozen=True)
class Choice:
    """Numbers of candidates, and every candidate's pooled validation accuracy."""

    winner: int
    ties: list[int]
    by_fold: np.ndarray
    validation: np.ndarray


def resampling(results: Sequence[FoldResult], part: str, blocks: int) -> scores.Resampling:
    """How much the folds' `valid` or `test` rows have in common."""
    rows = [getattr(result.fold, part) for result in results]
    size = np.mean([len(own) for own in rows])
    distinct = np.count_nonzero(np.bincount(np.concatenate(rows)))
    training = np.mean([len(result.fold.train) for result in results])
    # Rolling folds score only half the record, and repeats of them can add no more than that.
    return scores.Resampling(float(size / min(training, distinct)), blocks)


def choose(results: Sequence[FoldResult], eligible: np.ndarray, blocks: int) -> Choice:
    """The best of the `eligible` candidates. Of equals, the first is taken."""
    rows = 1 + max(max(result.fold.train[-1], result.fold.valid[-1]) for result in results)
    hits = np.zeros((rows, len(results[0].valid_hits)))
    visible = np.zeros((len(results), rows))
    for result, own in zip(results, visible, strict=True):
        hits[result.fold.valid] += result.valid_hits.T
        own[result.fold.train] = own[result.fold.valid] = 1
    validation = hits.sum(0) / sum(len(result.fold.valid) for result in results)
    winner = eligible[validation[eligible].argmax()]

    rivals = eligible[eligible != winner]
    by_fold = np.array([result.valid_hits.mean(1) for result in results])
    p_values = resampling(results, "valid", blocks).p_value(
        by_fold[:, [winner]] - by_fold[:, rivals], validation[winner] - validation[rivals]
    )
    ties = rivals[scores.holm(p_values) >= scores.LEVEL]
    return Choice(
        winner=int(winner),
        ties=sorted(ties.tolist(), key=lambda tie: -validation[tie]),
        by_fold=eligible[(visible @ hits)[:, eligible].argmax(1)],
        validation=validation,
    )
