"""Scores from confusion matrices, and tests between models whose folds share data.

A confusion matrix is (..., observed, predicted), as in scikit-learn. The paper's is its transpose.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

LEVEL = 0.05


def confusion(observed: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Count the rows in each pair of classes."""
    pairs = observed.astype(np.intp) * n_classes + predicted
    return np.bincount(pairs, minlength=n_classes**2).reshape(n_classes, n_classes)


def accuracy(matrix: np.ndarray) -> np.ndarray:
    """The share of rows given their own class."""
    return _ratio(np.trace(matrix, axis1=-2, axis2=-1), matrix.sum((-2, -1)))


def weighted_kappa(matrix: np.ndarray) -> np.ndarray:
    """Cohen's kappa with linear weights: a miss by two classes costs twice a miss by one."""
    classes = np.arange(matrix.shape[-1])
    cost = abs(classes[:, None] - classes)
    by_chance = np.einsum("...i,ij,...j->...", matrix.sum(-1, float), cost, matrix.sum(-2))
    return 1 - _ratio((cost * matrix).sum((-2, -1)) * matrix.sum((-2, -1), float), by_chance)


def class_scores(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Each class against the rest, (..., K). d1 is the distance from a perfect (1, 1, 1, 1).

    A class that is never predicted has no precision, which d1 counts as 0.
    """
    hits = np.diagonal(matrix, axis1=-2, axis2=-1)
    observed, predicted = matrix.sum(-1), matrix.sum(-2)
    rows = observed.sum(-1, keepdims=True)
    rejections = rows - observed - predicted + hits
    scores = {
        "sensitivity": _ratio(hits, observed),
        "specificity": _ratio(rejections, rows - observed),
        "accuracy": _ratio(hits + rejections, rows),
        "precision": _ratio(hits, predicted),
    }
    point = scores | {"precision": np.nan_to_num(scores["precision"])}
    return scores | {"d1": np.sqrt(sum((1 - score) ** 2 for score in point.values()))}


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom == 0, np.nan, bottom)


@dataclass(frozen=True)
class Resampling:
    """The corrected resampled t-test (Nadeau and Bengio, 2003), for scores of shape (folds, ...).

    Folds share rows, so the variance of their mean is s²·(1/folds + overlap), not s²/folds:
    repeating a study for ever does not make it certain. `overlap` is scored rows over training
    rows. `blocks` counts the independent parts of the data, and caps the degrees of freedom.
    """

    overlap: float
    blocks: int

    def half_width(self, scores: np.ndarray) -> np.ndarray:
        """Half the 95% interval of the mean score."""
        error, freedom = self._standard_error(scores)
        return stdtrit(freedom, 1 - LEVEL / 2) * error

    def p_value(self, differences: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Two-sided, for `mean`: the pooled difference between two models on the same folds."""
        error, freedom = self._standard_error(differences)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(mean == 0, 1.0, 2 * stdtr(freedom, -abs(mean) / error))

    def _standard_error(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A fold with no score, such as kappa where one class is all there is, is left out.
        folds = np.isfinite(scores).sum(0)
        deviations = scores - _ratio(np.nansum(scores, 0), folds)
        variance = _ratio(np.nansum(deviations**2, 0), np.maximum(folds - 1, 0))
        inflation = _ratio(np.ones(()), folds) + self.overlap
        return np.sqrt(variance * inflation), np.minimum(folds, self.blocks) - 1


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust p-values for being one of many. One that is unknown counts as 1."""
    known = np.nan_to_num(p_values, nan=1.0)
    order = np.argsort(known)
    adjusted = np.empty(len(known))
    adjusted[order] = np.maximum.accumulate(known[order] * np.arange(len(known), 0, -1))
    return np.minimum(adjusted, 1)
