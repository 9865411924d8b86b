import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from airweft.jobs.models import scores


@pytest.mark.parametrize("seed", range(8))
def test_scores_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    classes = 2 + seed % 4
    observed = random.integers(classes, size=200)
    predicted = np.where(random.random(200) < 0.6, observed, random.integers(classes, size=200))
    matrix = scores.confusion(observed, predicted, classes)
    np.testing.assert_array_equal(matrix, metrics.confusion_matrix(observed, predicted))
    assert scores.accuracy(matrix) == pytest.approx(metrics.accuracy_score(observed, predicted))
    assert scores.weighted_kappa(matrix * 10**8) == pytest.approx(
        metrics.cohen_kappa_score(observed, predicted, weights="linear")
    )
    found = scores.class_scores(np.stack([matrix, matrix]))
    for level in range(classes):
        pair = (observed == level, predicted == level)
        point = [
            metrics.recall_score(*pair),
            metrics.recall_score(*pair, pos_label=False),
            metrics.accuracy_score(*pair),
            metrics.precision_score(*pair),
        ]
        expected = [*point, np.linalg.norm(np.subtract(1, point))]
        assert [score[1, level] for score in found.values()] == pytest.approx(expected)


def test_a_class_that_is_never_predicted():
    found = scores.class_scores(np.array([[3, 0], [1, 0]]))
    assert np.isnan(found["precision"][1])
    assert found["d1"][1] == pytest.approx(np.sqrt(1 + 0 + 0.25**2 + 1))


def test_without_overlap_it_is_students_test():
    differences = np.random.default_rng(0).normal(0.3, 1, (12, 3))
    plain, expected = scores.Resampling(0, 100), stats.ttest_1samp(differences, 0)
    mean = differences.mean(0)
    np.testing.assert_allclose(plain.p_value(differences, mean), expected.pvalue)
    np.testing.assert_allclose(
        mean + plain.half_width(differences), expected.confidence_interval().high
    )


def test_equal_models_are_told_apart_one_time_in_twenty_at_most():
    random = np.random.default_rng(0)
    luck = random.normal(size=(40, 4000))  # of one model over its equal, by block and by trial
    deals = [random.permutation(40).reshape(5, 8) for _ in range(20)]
    differences = luck[np.concatenate(deals)].mean(1)
    p_values = scores.Resampling(20 / 70, 40).p_value(differences, differences.mean(0))
    assert 0.02 < np.mean(p_values < 0.05) <= 0.05
    assert np.mean(stats.ttest_1samp(differences, 0).pvalue < 0.05) > 0.5


def test_identical_models_and_missing_folds():
    test = scores.Resampling(0.25, 40)
    assert test.p_value(np.zeros(5), np.zeros(())) == 1
    assert test.half_width(np.array([1, np.nan, 2, 4])) == test.half_width(np.array([1.0, 2, 4]))
    assert np.isnan(test.half_width(np.full(3, np.nan)))


def test_holm_by_hand():
    adjusted = scores.holm(np.array([0.04, 0.01, 0.03, np.nan]))
    np.testing.assert_allclose(adjusted, [0.09, 0.04, 0.09, 1])
