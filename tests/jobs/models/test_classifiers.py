"""What holds for every model, on the kinds of table that real networks give."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from airweft.jobs.models import classifiers
from airweft.jobs.models.classifiers import Failure, FitError, evaluate, fit, predict
from airweft.jobs.models.presets import CHANGE_BOOST, PRESETS, gives_probabilities
from airweft.jobs.models.recipes import RECIPE_OF
from airweft.kernels.device import resolve
from benchmarks import tables

NAMES = (*PRESETS, CHANGE_BOOST)
CPU = resolve("cpu", threads=1)
TABLE, LEVEL = tables.simulated(600, 12)
FOLDS = tables.folds(TABLE, LEVEL, 3)


@pytest.fixture(scope="module")
def scores():
    return evaluate(TABLE, FOLDS[:1], NAMES, 4, CPU)[0]


def test_there_are_29_presets_and_each_has_a_recipe():
    assert len(PRESETS) == 29
    assert set(RECIPE_OF) == set(PRESETS)


def test_every_model_beats_guessing_and_gives_what_it_declares(scores):
    truth = FOLDS[0].labels[FOLDS[0].query]
    for name, own in scores.items():
        assert (own.argmax(axis=1) == truth).mean() > 0.35, name
        assert np.allclose(own.sum(axis=1), 1, atol=1e-5) == gives_probabilities(name), name


def test_a_saved_model_gives_what_the_study_saw(scores, tmp_path):
    problem = FOLDS[0]
    for name in NAMES:
        np.savez(tmp_path / "model.npz", **fit(TABLE, problem, name, 4, CPU))
        state = dict(np.load(tmp_path / "model.npz", allow_pickle=False))
        again = predict(name, state, TABLE[problem.query], CPU, now=LEVEL[problem.query])
        assert_allclose(again, scores[name], atol=1e-5, err_msg=name)


def test_nothing_fitted_depends_on_the_test_rows():
    problem = FOLDS[0]
    test = np.setdiff1d(problem.query, problem.valid)
    table, labels, then = TABLE.copy(), problem.labels.copy(), problem.change.then.copy()
    table[test], labels[test], then[test] = 1e6, 0, 1e6
    other = replace(problem, labels=labels, change=replace(problem.change, then=then))
    for name in NAMES:
        before, after = fit(TABLE, problem, name, 4, CPU), fit(table, other, name, 4, CPU)
        for key in before:
            assert_array_equal(before[key], after[key], err_msg=f"{name} {key}")


def test_a_problem_s_scores_do_not_depend_on_its_batch_or_the_threads(scores):
    narrow = replace(FOLDS[0], columns=np.arange(7), train=FOLDS[0].train[:-30])
    alone = evaluate(TABLE, [narrow], NAMES, 4, CPU)[0]
    together = evaluate(TABLE, [FOLDS[1], narrow, FOLDS[0]], NAMES, 4, replace(CPU, threads=2))
    for name in NAMES:
        for own, expected in ((together[1], alone), (together[2], scores)):
            assert_allclose(own[name], expected[name], atol=5e-3, err_msg=name)


def test_awkward_columns_and_an_empty_class_break_no_model():
    table = TABLE.copy()
    table[:, 1], table[:, 2], table[:, 3] = table[:, 0], 7, np.nan
    table[FOLDS[0].query[0], 4], table[FOLDS[0].train[0], 5] = 3e8, 33_329
    table[np.arange(600), 6 + np.arange(600) % 6] = np.nan  # no complete row
    labels = np.where(FOLDS[0].labels == 1, 0, FOLDS[0].labels)
    labels[FOLDS[0].train[labels[FOLDS[0].train] == 2][1:]] = 3  # a class of one row
    result = evaluate(table, [replace(FOLDS[0], labels=labels)], PRESETS, 4, CPU)[0]
    for name, own in result.items():
        assert not isinstance(own, Failure), name
        assert 1 not in own.argmax(axis=1), name
        assert (own.argmax(axis=1) == labels[FOLDS[0].query]).mean() > 0.5, name


def test_a_model_that_cannot_be_fitted_says_why():
    one_class = replace(FOLDS[0], labels=np.zeros(600, int))
    no_valid = replace(FOLDS[0], valid=np.arange(0))
    first, second = evaluate(TABLE, [one_class, no_valid], ["tree-fine", "net-10"], 4, CPU)
    assert "one class" in first["tree-fine"].reason
    assert "validation" in second["net-10"].reason
    assert second["tree-fine"].shape == (len(no_valid.query), 4)
    with pytest.raises(FitError, match="one class"):
        fit(TABLE, one_class, "svm-fine", 4, CPU)


def test_running_out_of_memory_shrinks_the_batch(monkeypatch):
    expected = evaluate(TABLE, FOLDS, ["tree-fine"], 4, CPU)
    make_batch, sizes = classifiers.make_batch, []

    def holds_one(table, problems, *rest):
        sizes.append(len(problems))
        if len(problems) > 1:
            raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
        return make_batch(table, problems, *rest)

    monkeypatch.setattr(classifiers, "make_batch", holds_one)
    for own, other in zip(evaluate(TABLE, FOLDS, ["tree-fine"], 4, CPU), expected, strict=True):
        assert_array_equal(own["tree-fine"], other["tree-fine"])
    assert sizes == [3, 1, 2, 1, 1]
