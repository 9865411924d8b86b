import numpy as np
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from airweft.kernels import density, gaussian
from airweft.kernels.neighbours.subspace import draw_subspaces
from tests.kernels.cases import blobs, whole
from tests.naive import classifiers as naive


def linear_discriminant(x, y, queries):
    return LinearDiscriminantAnalysis().fit(x, y).predict_proba(queries)


def check(case, result, reference, tolerance):
    for x, y, queries, shares in case.each(result):
        assert_allclose(shares, reference(x, y, queries), atol=tolerance)


def test_the_linear_discriminant_matches_scikit_learn(device, rows):
    case = blobs(device, rows)
    result = gaussian.predict(gaussian.fit_linear(case.batch), case.queries)
    check(case, result, linear_discriminant, 1e-4)


def test_subspace_discriminants_match_scikit_learn(device, rows):
    case = blobs(device, rows, columns=7)
    subspaces = draw_subspaces(case.batch, 4, "test")
    result = gaussian.predict(gaussian.fit_linear(case.batch, subspaces), case.queries)
    for own, (x, y, queries, shares) in zip(subspaces, case.each(result), strict=True):
        each = [linear_discriminant(x[:, c], y, queries[:, c]) for c in own[:, own[0] >= 0]]
        assert_allclose(shares, np.mean(each, axis=0), atol=1e-4)


def test_the_quadratic_discriminant_matches_scipy_s_densities(device, rows):
    case = blobs(device, rows)
    result = gaussian.predict(gaussian.fit_quadratic(case.batch), case.queries)
    check(case, result, lambda *data: naive.quadratic_discriminant(*data, 1e-3), 1e-4)


def test_gaussian_bayes_matches_scikit_learn(device, rows):
    case = blobs(device, rows)
    result = gaussian.predict(gaussian.fit_naive(case.batch), case.queries)
    check(case, result, lambda x, y, queries: GaussianNB().fit(x, y).predict_proba(queries), 1e-4)


def test_kernel_bayes_matches_exact_sums(device, rows):
    case = blobs(device, rows)
    check(case, density.predict(density.fit(case.batch), case.queries), naive.kernel_bayes, 0.02)


def test_kernel_bayes_handles_a_feature_that_is_mostly_zero(device, rows):
    rng = np.random.default_rng(11)
    labels = np.arange(rows) % 2
    rain = np.where(np.arange(rows) % 7 < 2, rng.exponential(1 + labels), 0)
    case = whole(device, np.stack([rain, rng.normal(labels)], axis=1), labels)
    check(case, density.predict(density.fit(case.batch), case.queries), naive.kernel_bayes, 0.02)
