import numpy as np
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from airweft.kernels.trees import boost, forest
from airweft.kernels.trees.grow import Rule
from tests.kernels.cases import blobs, whole
from tests.naive import classifiers as naive


def test_trees_and_their_prefixes_fit_as_scikit_learn_s(device, rows):
    case = blobs(device, rows, levels=40, seed=3)
    limits = [2, 4, 12]
    for limit, state in zip(limits, forest.fit_trees(case.batch, limits), strict=True):
        fitted = device.get(forest.predict(state, case.batch))
        for at, (x, y, _) in enumerate(case.each()):
            peer = DecisionTreeClassifier(max_leaf_nodes=limit + 1, min_samples_split=10)
            expected = peer.fit(x, y).predict_proba(x)
            # Splits of equal gain may differ, so compare the impurity that is left.
            own = fitted[at, : len(x)]
            assert_allclose((own**2).sum(), (expected**2).sum(), rtol=1e-5)
            assert (own == expected.astype("f4")).mean() > 0.7


def test_a_tree_finds_a_feature_in_a_later_group(device, rows):
    table = np.random.default_rng(4).integers(0, 9, (rows, 20))
    labels = (table[:, 18] > 4).astype(int)
    case = whole(device, table, labels)
    (state,) = forest.fit_trees(case.batch, [5])
    assert device.get(state["feature"])[0, 0, 0] == 18
    assert (device.get(state["left"]) > 0).sum() == 1
    assert (device.get(forest.predict(state, case.queries))[0].argmax(axis=1) == labels).all()


def pseudo_losses(device, chosen, sample):
    x, y = load_iris(return_X_y=True)
    rounds = boost.boost_classes(whole(device, x[chosen], y[chosen]).batch, 1, 1.0, sample)
    return [float(next(rounds)[1][0]) for _ in range(4)]


def test_adaboost_m2_gives_matlab_s_losses_on_iris(device):
    losses = pseudo_losses(device, np.arange(150), None)
    assert_allclose(losses, [0.25, 0.270139, 0.270568, 0.286254], atol=1.5e-6)


def test_rusboost_gives_matlab_s_losses_on_iris(device):
    losses = pseudo_losses(device, np.r_[0:10, 50:130], device.xp.ones_like)
    assert_allclose(losses, [0.195373, 0.273203, 0.342324, 0.391680], atol=1.5e-6)


def test_undersampling_balances_the_classes_by_weight(device):
    rows = 180
    labels = np.repeat([0, 1, 3], [rows // 6, rows // 2, rows // 3])
    weights = np.random.default_rng(5).random((1, rows)).astype("f4")
    sample = boost.undersampler(whole(device, np.arange(rows)[:, None], labels).batch)
    counts = np.array([device.get(sample(device.put(weights)))[0] for _ in range(200)])
    assert all(
        list(np.bincount(labels, own)) == [rows // 6, rows // 6, 0, rows // 6] for own in counts
    )
    expected = rows // 6 * weights[0] / np.bincount(labels, weights[0])[labels]
    assert_allclose(counts.mean(axis=0), expected, atol=0.15)


def test_bagged_trees_are_pure_on_bootstrap_samples(device, rows):
    case = blobs(device, min(rows, 60), seed=6)
    state = forest.fit_bagged(case.batch, 2)
    right = []
    for tree in range(2):
        one = {name: device.put(array[:, tree : tree + 1]) for name, array in state.items()}
        fitted = device.get(forest.predict(one, case.batch))
        for at, (x, y, _) in enumerate(case.each()):
            assert np.isin(fitted[at, : len(x)], [0, 1]).all()
            assert device.get(one["feature"])[at].max() < x.shape[1]
            right.append((fitted[at, : len(x)].argmax(axis=1) == y).mean())
    # A sample holds about 63% of the rows, and a full-grown tree has all of those right.
    assert min(right) > 0.6
    assert min(right) < 1


def test_gradient_boosting_matches_an_exhaustive_search(device, rows):
    case = blobs(device, rows, levels=20, seed=7)
    batch = case.batch
    x = device.get(batch.x)
    target = np.sin(x[..., 0]) + x[..., 1] * x[..., 2]
    rule = Rule(3, ridge=np.float32(2))
    # The validation rows are the training rows, so that no round is dropped.
    batch = type(batch)(**{**vars(batch), "valid": batch, "valid_y": batch.y})
    both = (device.put(target), device.put(target))
    state = boost.fit_gradient_boosting(batch, *both, rounds=2, rate=0.5, rule=rule, clip=1.5)
    fitted = device.get(forest.sum_leaves(state, batch))
    for at, (x, _, _) in enumerate(case.each()):
        expected = np.zeros(len(x))
        for _ in range(2):
            gradient = np.clip(target[at, : len(x)] - expected, -1.5, 1.5)
            expected += 0.5 * naive.second_order_tree(x, gradient, 3, 2)
        assert_allclose(fitted[at, 0, : len(x)], expected, atol=1e-5)
