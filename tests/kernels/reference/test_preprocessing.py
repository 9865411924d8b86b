import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mutual_info_score
from sklearn.preprocessing import StandardScaler

from airweft.jobs.models.problems import Problem
from airweft.kernels import mrmr
from airweft.kernels.bins import bin_rows
from tests.kernels.cases import as_case, blobs, whole
from tests.naive import classifiers as naive


def test_rows_are_scaled_and_filled_by_the_training_rows(device, rows):
    rng = np.random.default_rng(1)
    table = (rng.normal(size=(rows, 5)) * [1, 50, 1e-3, 1, 1] + [0, 1e5, 0, 0, 0]).astype("f4")
    half = rows // 2
    table[[0, 7, rows - 1], 0] = np.nan
    table[:half, 3], table[:half, 4] = 0.1, np.nan
    expected = np.nan_to_num(
        StandardScaler().fit(table[:half, :3].astype(float)).transform(table[:, :3].astype(float))
    )
    table[7, 0] = np.inf
    order, labels = np.arange(rows), np.arange(rows) % 2
    problem = Problem(order[:half], order[:0], np.array([2, 0, 1, 3, 4]), labels, 0, order)
    scaled = device.get(as_case(device, table, [problem], 2).queries.of(0))
    assert_allclose(scaled[:, :3], expected[:, [2, 0, 1]], atol=1e-5)
    assert not scaled[:, 3:].any()


def test_bins_hold_equal_shares_and_never_part_ties(device, rows):
    rng = np.random.default_rng(2)
    rain = np.where(rng.random(rows) < 0.7, 0, rng.random(rows))
    table = np.stack([rng.normal(size=rows), rain, rng.integers(0, 4, rows) ** 3, np.ones(rows)], 1)
    case = whole(device, table, np.arange(rows) % 2)
    codes, edges = map(device.get, bin_rows(case.batch, [6]))
    x = device.get(case.batch.of(0))
    for column in range(4):
        assert_array_equal(codes[0, :, column], np.searchsorted(edges[0, column], x[:, column]))
    assert_array_equal(np.bincount(codes[0, :, 0]), [rows // 6] * 6)
    assert np.bincount(codes[0, :, 1])[0] == (rain == 0).sum()
    assert [len(np.unique(codes[0, :, column])) for column in (1, 2, 3)] == [6, 4, 1]


@pytest.mark.parametrize("criterion", ["miq", "mid"])
def test_mrmr_ranks_as_a_scikit_learn_loop(device, rows, criterion):
    case = blobs(device, rows, columns=18)
    batch = case.batch
    codes = bin_rows(batch, [mrmr.bin_count(size) for size in batch.sizes]).codes
    relevance = device.get(mrmr.information(batch, codes, batch.y, 3))
    order = mrmr.rank(batch, 5, criterion)
    for at, (x, y, _) in enumerate(case.each()):
        own = device.get(codes)[at, : len(x), : x.shape[1]]
        expected = [mutual_info_score(column, y) for column in own.T]
        assert_allclose(relevance[at, : x.shape[1]], expected, atol=1e-10)
        assert list(order[at]) == naive.mrmr(own, y, 5, criterion)


def test_mrmr_ranks_no_padding(device, rows):
    order = mrmr.rank(blobs(device, rows, columns=3).batch, 10, "miq")
    assert sorted(order[0]) == [0, 1, 2]
    assert sorted(order[1, :2]) == [0, 1]
    assert order[1, 2] == -1
