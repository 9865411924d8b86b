from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.svm import SVC, SVR

from airweft.kernels.svm import classifier as svm
from airweft.kernels.svm import smo
from airweft.kernels.svm.functions import GAUSSIAN, kernel_sums
from tests.kernels.cases import blobs


def libsvm_margins(machine, x, y, queries):
    kernel = "poly" if machine.degree else "rbf"
    gamma = 1 / (machine.scale**2 * x.shape[1])
    options = {"degree": machine.degree, "coef0": 1, "decision_function_shape": "ovo", "tol": 1e-6}
    return SVC(kernel=kernel, gamma=gamma, **options).fit(x, y).decision_function(queries)


def check_against_libsvm(case, machines):
    states = svm.fit(case.batch, machines)
    results = zip(
        machines, svm.margins(states, case.queries), svm.predict(states, case.queries), strict=True
    )
    for machine, all_margins, all_scores in results:
        for x, y, queries, margins, scores in case.each(all_margins, all_scores):
            expected = libsvm_margins(machine, x, y, queries)
            assert_allclose(margins[:, [0, 0, 1], [1, 2, 2]], expected, atol=0.02, rtol=0.01)
            clear = np.abs(expected).min(axis=1) > 0.02
            wins = (expected[:, 0] < 0).astype(int) + (expected[:, 2] > 0)
            assert (np.rint(scores[:, 1]) == wins)[clear].all()


def test_kernel_values_match_scikit_learn(device, rows):
    rng = np.random.default_rng(8)
    x, centres = (rng.normal(size=(size, 5)).astype("f4") for size in (rows, rows // 2))
    machines = ([GAUSSIAN, GAUSSIAN, 3], [0.3, 9, 0.2], np.array([np.eye(len(centres))] * 3, "f4"))
    sums = kernel_sums(device, device.put(x), device.put(centres), *machines).swapaxes(1, 2)
    assert_allclose(device.get(sums[0]), rbf_kernel(x, centres, 0.3), rtol=2e-5)
    assert_allclose(device.get(sums[1]), rbf_kernel(x, centres, 9), rtol=2e-4, atol=1e-17)
    assert_allclose(
        device.get(sums[2]), polynomial_kernel(x, centres, 3, 0.2), rtol=1e-5, atol=1e-6
    )


def test_margins_match_libsvm(device, rows):
    machines = [svm.Machine(1), svm.Machine(2), svm.Machine(GAUSSIAN, 0.25)]
    check_against_libsvm(blobs(device, rows), machines)


def test_margins_match_libsvm_when_the_dot_products_do_not_fit(device, rows, monkeypatch):
    solve, sizes = smo.solve, []

    def spy(device, tables, *arguments):
        sizes.extend(map(len, tables))
        return solve(device, tables, *arguments)

    monkeypatch.setattr(smo, "solve", spy)
    small = replace(device, memory=2 * rows**2)
    check_against_libsvm(blobs(small, rows), [svm.Machine(GAUSSIAN)])
    assert 4 * max(sizes) ** 2 <= small.memory


@pytest.mark.parametrize("degree", [GAUSSIAN, 1])
def test_the_same_solver_does_epsilon_regression(device, rows, degree):
    rng = np.random.default_rng(9)
    x = rng.normal(size=(rows // 2, 3)).astype("f4")
    y, size = np.sin(x[:, 0]) + 0.3 * rng.normal(size=len(x)), len(x)
    duals = np.array([[0, 0, size, 0, size, degree]])
    target = device.put([np.r_[y - 0.2, y + 0.2]], np.float32)
    beta, gradient = smo.solve(
        device, [device.put(x)], duals, np.array([0.5]), 0 * target, target, 2
    )
    machine = ([degree], [0.5], (beta[0, :size] + beta[0, size:])[None, :, None])
    fitted = kernel_sums(device, device.put(x), device.put(x), *machine)[0, 0]
    fitted += smo.intercepts(device, duals, beta, gradient, 2)
    peer = SVR(kernel="poly" if degree else "rbf", degree=1, gamma=0.5, C=2, epsilon=0.2, tol=1e-6)
    assert_allclose(device.get(fitted), peer.fit(x, y).predict(x), atol=0.01)
