"""Fitting and prediction by name: the one path of studies, estimators and saved models."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from airweft.jobs.models import change
from airweft.jobs.models.presets import CHANGE_BOOST, FAMILIES
from airweft.jobs.models.problems import Problem, batch_size, make_batch, shrinking
from airweft.jobs.models.recipes import RECIPE_OF, RECIPES
from airweft.kernels.batch import Batch, Rows, State, standardise
from airweft.kernels.device import Array, Device

__all__ = [
    "Failure",
    "FitError",
    "batch_size",
    "evaluate",
    "fit",
    "fit_arrays",
    "predict",
    "predict_arrays",
]

SCALER = "scaler/"
STOP_EARLY = (*FAMILIES["net"], CHANGE_BOOST)
NO_VALIDATION = "there are no validation rows to stop on"
NOT_FINITE = "the fit did not converge to finite scores"


@dataclass(frozen=True)
class Failure:
    """Stands in for the scores of a model that could not be fitted."""

    reason: str


class FitError(ValueError):
    """A model cannot be fitted to these rows."""


def _obstacle(problem: Problem) -> str:
    if len(problem.columns) == 0:
        return "no input varies in the training rows"
    labels = problem.labels[problem.train]
    if len(labels) == 0 or labels.min() == labels.max():
        return "the training rows hold only one class"
    return ""


def _score(
    batch: Batch, problems: Sequence[Problem], rows: Rows, names: Sequence[str], solver: str
) -> Iterator[tuple[str, Array]]:
    """Each model's scores. A recipe's states are dropped before the next is fitted."""
    for recipe in RECIPES:
        if own := [name for name in names if name in recipe.presets]:
            settings = [recipe.presets[name] for name in own]
            scores = recipe.predict(recipe.fit(batch, settings, solver), rows)
            yield from zip(own, scores, strict=True)
    if CHANGE_BOOST in names:
        state = change.fit(batch, problems)
        now = [problem.change.now[problem.query] for problem in problems if problem.change]
        yield CHANGE_BOOST, change.predict(state, rows, now)


def evaluate(
    table: np.ndarray,
    problems: Sequence[Problem],
    names: Sequence[str],
    n_classes: int,
    device: Device,
    *,
    solver: str = "adam",
) -> list[dict[str, np.ndarray | Failure]]:
    """Fit each named model to each problem, and give its class scores (query rows, K).

    `table` (rows, columns) has NaN for what is missing. It crosses to the device once.
    """
    on_device = device.put(table, np.float32)
    results: list[dict[str, np.ndarray | Failure]] = []
    alike: dict[tuple[str, ...], list[int]] = {}
    for at, problem in enumerate(problems):
        obstacle = _obstacle(problem)
        results.append(dict.fromkeys(names, Failure(obstacle or NO_VALIDATION)))
        possible = tuple(name for name in names if len(problem.valid) or name not in STOP_EARLY)
        if possible and not obstacle:
            alike.setdefault(possible, []).append(at)

    for possible, members in alike.items():

        def compute(
            problems: Sequence[Problem], names: Sequence[str] = possible
        ) -> list[dict[str, np.ndarray]]:
            batch, scaler = make_batch(on_device, problems, n_classes, device)
            rows = standardise(device, on_device, [problem.query for problem in problems], scaler)
            scores = {
                name: device.get(own) for name, own in _score(batch, problems, rows, names, solver)
            }
            return [
                {name: own[at, :size] for name, own in scores.items()}
                for at, size in enumerate(rows.sizes)
            ]

        computed = shrinking(compute, [problems[at] for at in members], device)
        for at, scores in zip(members, computed, strict=True):
            for name, own in scores.items():
                results[at][name] = Failure(NOT_FINITE) if np.isnan(own.min(initial=0)) else own
    return results


def fit_arrays(
    fit_batch: Callable[[Batch], State],
    table: np.ndarray,
    problem: Problem,
    n_classes: int,
    device: Device,
) -> dict[str, np.ndarray]:
    """What a kernel fits to one problem, with its preprocessing, as plain host arrays."""
    if reason := _obstacle(problem):
        raise FitError(reason)
    batch, scaler = make_batch(device.put(table, np.float32), [problem], n_classes, device)
    state = {**fit_batch(batch), **{SCALER + key: array for key, array in scaler.items()}}
    arrays = {key: device.get(array)[0] for key, array in state.items()}
    if any(np.isnan(array).any() for array in arrays.values()):
        raise FitError(NOT_FINITE)
    return arrays


def predict_arrays(
    predict_rows: Callable[[State, Rows], Array],
    arrays: dict[str, np.ndarray],
    table: np.ndarray,
    device: Device,
) -> np.ndarray:
    """A kernel's class scores (rows, K) for a table, from what `fit_arrays` returned."""
    state = {key: device.put(own[None]) for key, own in arrays.items()}
    scaler = {key.removeprefix(SCALER): state.pop(key) for key in arrays if key.startswith(SCALER)}
    rows = standardise(device, device.put(table, np.float32), [np.arange(len(table))], scaler)
    return device.get(predict_rows(state, rows))[0, : len(table)]


def fit(
    table: np.ndarray,
    problem: Problem,
    name: str,
    n_classes: int,
    device: Device,
    *,
    solver: str = "adam",
) -> dict[str, np.ndarray]:
    """The named model, ready to be saved. Raises `FitError` with the reason if it has none."""

    def fit_batch(batch: Batch) -> State:
        if name in STOP_EARLY and len(problem.valid) == 0:
            raise FitError(NO_VALIDATION)
        if name == CHANGE_BOOST:
            return change.fit(batch, [problem])
        return RECIPE_OF[name].fit(batch, [RECIPE_OF[name].presets[name]], solver)[0]

    return fit_arrays(fit_batch, table, problem, n_classes, device)


def predict(
    name: str,
    state: dict[str, np.ndarray],
    table: np.ndarray,
    device: Device,
    *,
    now: np.ndarray | None = None,
) -> np.ndarray:
    """Class scores (rows, K) from what `fit` returned. `change-boost` needs each row's level."""

    def predict_rows(state: State, rows: Rows) -> Array:
        if name != CHANGE_BOOST:
            return RECIPE_OF[name].predict([state], rows)[0]
        if now is None:
            raise ValueError("change-boost needs each row's level: pass `now`")
        return change.predict(state, rows, [now])

    return predict_arrays(predict_rows, state, table, device)
