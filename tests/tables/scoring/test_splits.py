"""No fold's model learns from a row that is as late as one on which it is scored, nor from its group."""

import numpy as np
import pytest

from nearline.tables.scoring.splits import UNSCORED, FoldSplitter
from nearline.tables.streaming.dataset import keys_and_timeline


def folds_of(times, groups=None):
    keys, timeline = keys_and_timeline(np.arange(len(times)), groups, times)
    splitter = FoldSplitter.of(np.arange(len(times), dtype=float), keys, timeline, are_classes=False, seed=0)
    return splitter.folds_of(keys, timeline), splitter.n_folds


@pytest.mark.parametrize("n_times", [2, 3, 7, 30, 1000])
@pytest.mark.parametrize("has_groups", [False, True])
def test_a_model_learns_only_from_earlier_rows_of_other_groups(n_times, has_groups):
    random = np.random.default_rng(n_times)
    times = random.integers(n_times, size=400).astype(float)
    times[:10] = np.nan
    groups = random.integers(12, size=400).astype(float) if has_groups else None
    folds, n_folds = folds_of(times, groups)
    for fold in range(n_folds):
        train = folds.is_training(fold)
        test = folds.scored_in == fold
        assert times[train].max() < times[test].min()
        assert not has_groups or not set(groups[train]) & set(groups[test])
    assert folds.is_training(n_folds).all()
    assert (folds.scored_in[:10] == UNSCORED).all()


def test_the_later_half_is_scored_in_five_equal_folds():
    folds, _ = folds_of(np.arange(400.0))
    assert folds.scored_in.tolist() == [UNSCORED] * 200 + np.repeat(range(5), 40).tolist()
    assert [folds.is_training(fold).sum() for fold in range(5)] == [200, 240, 280, 320, 360]


@pytest.mark.parametrize("times", [[1.0] * 20, [np.nan] * 20, [np.nan] * 19 + [3.0]])
def test_a_time_that_never_moves_is_refused(times):
    with pytest.raises(ValueError, match="no row is later than another"):
        folds_of(np.array(times))
