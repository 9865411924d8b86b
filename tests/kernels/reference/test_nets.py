import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.neural_network import MLPClassifier

from airweft.jobs.models.problems import Problem
from airweft.kernels import nets
from tests.kernels.cases import as_case


@pytest.mark.parametrize("solver", ["adam", "lm"])
def test_a_net_learns_a_ring_as_well_as_scikit_learn_s(device, rows, solver):
    size = max(rows, 100)
    x = np.random.default_rng(12).normal(size=(2 * size, 2))
    labels = 2 * ((x**2).sum(axis=1) > 1.4)
    train, valid, query = np.split(np.arange(2 * size), [size, 3 * size // 2])
    case = as_case(device, x, [Problem(train, valid, np.arange(2), labels, 0, query)], 3)
    state = nets.fit(case.batch, (12,), solver)
    ((x, y, queries, shares),) = case.each(*nets.predict([state], case.queries))

    weights = {name: device.get(array)[0] for name, array in state.items()}
    hidden = np.maximum(queries @ weights["layer0/kernel"] + weights["layer0/bias"], 0)
    logits = hidden @ weights["layer1/kernel"] + weights["layer1/bias"]
    assert_allclose(shares, softmax(logits, axis=1), atol=1e-5)
    assert not shares[:, 1].any()
    peer = MLPClassifier((12,), learning_rate_init=0.01, max_iter=2000, random_state=0).fit(x, y)
    accuracy = (shares.argmax(axis=1) == labels[query]).mean()
    assert accuracy >= peer.score(queries, labels[query]) - 5 / len(query)
