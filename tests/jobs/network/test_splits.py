import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airweft.jobs.network.splits import Splits, rows_needed


def splits(usable, protocol="blocked", folds=5, gap=31, rows_per_day=24, seed=0):
    return Splits(usable, protocol, folds=folds, gap=gap, rows_per_day=rows_per_day, seed=seed)


def runs(rows):
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    protocol=st.sampled_from(["blocked", "rolling", "paper"]),
    folds=st.integers(2, 8),
    gap=st.integers(0, 6),
    extra=st.integers(0, 300),
    outage=st.integers(0, 200),
    seed=st.integers(0, 2**32),
)
def test_parts_are_usable_and_apart(protocol, folds, gap, extra, outage, seed):
    random = np.random.default_rng(seed)
    usable = np.ones(rows_needed(folds, gap) + extra, bool)
    usable = np.insert(usable, random.integers(len(usable)), np.zeros(outage + 9, bool))
    dealt = splits(usable, protocol, folds, gap, 1, seed)
    repeat = [dealt.fold(3, fold) for fold in range(folds)]
    for fold in repeat:
        for a, b in [(fold.train, fold.valid), (fold.train, fold.test), (fold.valid, fold.test)]:
            assert usable[a].all() and usable[b].all()
            assert abs(a[:, None] - b).min() > (0 if protocol == "paper" else gap)
        if protocol == "rolling":
            assert fold.train.max() < fold.valid.min() <= fold.valid.max() < fold.test.min()
    tested = np.sort(np.concatenate([fold.test for fold in repeat]))
    rows = np.flatnonzero(usable)
    np.testing.assert_array_equal(
        tested, rows[rows >= tested[0]] if protocol == "rolling" else rows
    )
    final = dealt.final()
    assert len(final.train) > len(final.valid) > len(final.test) == 0


@pytest.mark.parametrize("protocol", ["blocked", "paper"])
def test_shares_are_70_10_20(protocol):
    dealt = splits(np.ones(26280, bool), protocol)
    folds = [dealt.fold(repeat, fold) for repeat in range(4) for fold in range(5)]
    shares = np.mean([[len(f.train), len(f.valid), len(f.test)] for f in folds], 0) / 26280
    np.testing.assert_allclose(shares, [0.7, 0.1, 0.2], atol=0.025)


def test_blocks_last_four_weeks_where_the_data_allow():
    test = splits(np.ones(26280, bool)).fold(0, 0).test
    assert min(map(len, runs(test))) >= 28 * 24
    assert splits(np.ones(100 * 24, bool)).block_days == 10


def test_only_the_seed_and_the_repeat_change_the_deal():
    usable = np.ones(26280, bool)
    first = splits(usable).fold(1, 2).test
    np.testing.assert_array_equal(first, splits(usable).fold(1, 2).test)
    assert not np.array_equal(first, splits(usable).fold(2, 2).test)
    assert not np.array_equal(first, splits(usable, seed=1).fold(1, 2).test)


def test_targets_with_short_holes_share_their_folds():
    patchy = np.random.default_rng(0).random(26280) < 0.7
    patchy[:100] = patchy[5000:5150] = patchy[-30:] = False
    whole = splits(np.ones(26280, bool)).fold(0, 1).train
    np.testing.assert_array_equal(splits(patchy).fold(0, 1).train, whole[patchy[whole]])
