import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from airweft.kernels.redundancy.closing import Rules, closing_order
from airweft.kernels.redundancy.medoids import fuzzy_medoids, random_starts
from airweft.kernels.redundancy.rebuild import most_alike, predict, regress
from tests.naive import redundancy as naive


def anomalies_of(monitors, days, seed):
    random = np.random.default_rng(seed)
    values = random.standard_normal((monitors, 3)) @ random.standard_normal((3, days))
    values += random.uniform(0.2, 1.5, (monitors, 1)) * random.standard_normal(values.shape)
    return np.where(random.random(values.shape) < 0.2, np.nan, values)


@pytest.mark.parametrize(("clusters", "m"), [(2, 1.5), (3, 2.0), (5, 1.3)])
def test_fuzzy_medoids_match_the_search_over_all_pairs(device, clusters, m):
    random = np.random.default_rng(clusters)
    points = 100 + random.standard_normal((70, 4)) + 3 * random.integers(0, 3, (70, 1))
    starts = random_starts(len(points), clusters, 6, seed=0)
    found = fuzzy_medoids(device, points, starts, m)
    objective, medoids = min(naive.fuzzy_medoids(points, start, m) for start in starts)
    assert found.medoids.tolist() == medoids
    assert found.objective == pytest.approx(objective)
    separation = pdist(points[medoids], "sqeuclidean").min()
    assert found.xie_beni == pytest.approx(objective / len(points) / separation)
    expected = naive.memberships(cdist(points, points, "sqeuclidean"), medoids, m)
    np.testing.assert_allclose(found.memberships, expected, atol=1e-9)


def test_equal_points_give_distinct_medoids_and_no_separation(device):
    found = fuzzy_medoids(device, np.ones((6, 2)), random_starts(6, 3, 2, seed=0), 1.5)
    assert len(set(found.medoids)) == 3
    assert found.xie_beni == np.inf


@pytest.mark.parametrize(("monitors", "count"), [(300, 7), (4, 6), (1, 2)])
def test_most_alike_ranks_by_cosine(device, monitors, count):
    values = np.nan_to_num(anomalies_of(monitors, 40, seed=1))
    ranks = np.argsort(cdist(values, values, "cosine"), axis=1)[:, 1:]
    expected = np.hstack([ranks, np.full((monitors, count), -1)])[:, :count]
    found = most_alike(device, np.vstack([values, np.zeros(40)]), count)
    np.testing.assert_array_equal(found[:-1], expected)


def test_each_day_is_rebuilt_from_the_donors_that_it_has(device):
    values = anomalies_of(9, 30, seed=2)
    values[1:, 3] = np.nan
    targets, donors = np.array([0, 4]), np.array([[1, 2, 3, 5, 8], [7, -1, 6, 2, -1]])
    known = np.nan_to_num(values)
    fit = regress(device, known, targets, donors)
    rebuilt = device.get(predict(device, fit, values))
    for row, (target, own) in enumerate(zip(targets, donors, strict=True)):
        own = own[own >= 0]
        assert device.get(fit.error)[row] == pytest.approx(naive.ridge(known, target, own)[1])
        for day, column in enumerate(values.T):
            present = own[~np.isnan(column[own])]
            expected = naive.ridge(known, target, present)[0] @ column[present]
            assert rebuilt[row, day] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_closing_order_matches_refitting_at_every_step(device, rows, seed):
    monitors, random = 12 if rows < 100 else 24, np.random.default_rng(seed)
    known = np.nan_to_num(anomalies_of(monitors, 80, seed))
    targets = random.permutation(monitors)[2:]
    donors = most_alike(device, known, 5)[targets]
    donors[0, 1] = -1
    count = len(targets)
    groups = np.column_stack([np.zeros(count, int), random.integers(1, 3, count)])
    bounds = random.uniform(0.6, 0.95, count) if seed else np.full(count, np.inf)
    rules = Rules(random.uniform(1, 3, count), bounds, groups, np.array([count, 2, count]))
    found = closing_order(device, regress(device, known, targets, donors), targets, rules)
    assert len(found) >= 2
    np.testing.assert_array_equal(found, naive.closing_order(known, targets, donors, rules))
