import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from airweft.kernels.neighbours import classifier as knn
from airweft.kernels.neighbours import subspace
from airweft.kernels.neighbours.leaves import prune_leaves
from airweft.kernels.neighbours.select import COSINE, CUBIC, EUCLIDEAN
from tests.kernels.cases import blobs, whole

METRICS = {
    EUCLIDEAN: {"metric": "euclidean"},
    COSINE: {"metric": "cosine"},
    CUBIC: {"metric": "minkowski", "p": 3},
}


def test_votes_match_scikit_learn(device, rows):
    case = blobs(device, rows, columns=6)
    votes = [knn.Vote(1), knn.Vote(20), knn.Vote(5, COSINE), knn.Vote(5, CUBIC)]
    votes.append(knn.Vote(5, weighted=True))
    for vote, result in zip(
        votes, knn.predict(knn.fit(case.batch, votes), case.queries), strict=True
    ):
        weights = (lambda distance: distance**-2) if vote.weighted else "uniform"
        peer = KNeighborsClassifier(vote.k, weights=weights, **METRICS[vote.metric])
        for x, y, queries, shares in case.each(result):
            assert_allclose(shares, peer.fit(x, y).predict_proba(queries), atol=2e-4)


@pytest.mark.parametrize("tails", [1.5, 30])
def test_pruned_searches_are_exact_whatever_the_tails(device, rows, tails):
    rng = np.random.default_rng(10)
    x, queries = (rng.standard_t(tails, (size, 9)).astype("f4") for size in (10 * rows, rows // 10))
    nearest, _ = knn.search(device, device.put(x), device.put(queries), np.array([30, 7, 7]))
    for metric, count in [(EUCLIDEAN, 30), (COSINE, 7), (CUBIC, 7)]:
        distances = cdist(queries, x, **METRICS[metric])
        found = np.take_along_axis(distances, device.get(nearest)[:, metric, :count], axis=1)
        assert_allclose(found, np.sort(distances)[:, :count], rtol=1e-3, atol=1e-6)


def test_tied_rows_favour_no_class(device, rows):
    size = 4 * rows
    case = whole(device, (np.arange(size) == 0)[:, None], np.arange(size) * 2 // size)
    queries = type(case.queries)(device, case.queries.x[:, 1:3].copy(), np.array([2]))
    (shares,) = knn.predict(knn.fit(case.batch, [knn.Vote(10)]), queries)
    assert_allclose(device.get(shares), 0.5, atol=0.21)


def test_a_tied_vote_goes_to_the_nearest(device):
    case = whole(device, np.array([[0.0], [1.0], [5.0], [6.0]]), np.array([1, 0, 0, 1]))
    (shares,) = knn.predict(knn.fit(case.batch, [knn.Vote(2)]), case.queries)
    assert list(device.get(shares)[0].argmax(axis=1)) == [1, 0, 0, 1]


def test_the_subspace_ensemble_matches_scikit_learn(device, rows):
    case = blobs(device, rows, columns=9)
    state = subspace.fit(case.batch, 3)
    parts = case.each(subspace.predict(state, case.queries))
    for subspaces, (x, y, queries, shares) in zip(
        device.get(state["subspaces"]), parts, strict=True
    ):
        subspaces = subspaces[:, subspaces[0] >= 0]
        assert subspaces.shape[1] == -(-x.shape[1] // 2)
        votes = [
            KNeighborsClassifier(1).fit(x[:, own], y).predict_proba(queries[:, own])
            for own in subspaces
        ]
        assert_allclose(shares, np.mean(votes, axis=0), atol=1e-6)


@pytest.mark.parametrize(("size", "columns"), [(64, 2), (1000, 12), (3001, 45)])
def test_pruning_by_leaves_is_exact(device, size, columns):
    if device.is_gpu:
        pytest.skip("leaves are for the CPU")
    rng = np.random.default_rng(size)
    points = rng.normal(size=(size + 300, 3)) @ rng.normal(size=(3, columns))
    points = (points + 0.3 * rng.normal(size=points.shape)).astype("f4")
    x, queries = points[:size], points[size:]
    subspaces = np.array([rng.permutation(columns)[: columns // 2] for _ in range(5)])
    for own, found in zip(subspaces, prune_leaves(device, x, queries, subspaces), strict=True):
        distances = cdist(queries[:, own], x[:, own])
        assert_allclose(distances[np.arange(300), found], distances.min(axis=1), atol=1e-5)
