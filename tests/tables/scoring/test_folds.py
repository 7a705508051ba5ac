"""Which rows stay together, and how they are dealt."""

import numpy as np
import pytest

from nearline.tables.scoring.copies import find_copies, scrambled
from nearline.tables.scoring.folds import FoldAssigner, assign_folds


@pytest.mark.parametrize("shape", [(600, 3, 2), (300, 8, 2), (5000, 1, 50)])
def test_rows_alike_for_want_of_values_are_not_copies(shape):
    rng = np.random.default_rng(0)
    columns = {str(j): rng.integers(0, shape[2], shape[0]).astype(float) for j in range(shape[1])}
    assert find_copies(columns, (columns["0"] % 2).astype(int)).max() == shape[0] - 1


def test_folds_are_stratified_and_follow_the_seed():
    y = np.repeat([0, 1, 2], [50, 10, 5])
    first, again, other = (assign_folds(y, np.arange(65), are_classes=True, seed=seed) for seed in (1, 1, 2))
    assert (np.bincount(first * 3 + y).reshape(5, 3) == [10, 2, 1]).all()
    assert first.tolist() == again.tolist()
    assert first.tolist() != other.tolist()


def test_a_key_of_the_sample_keeps_its_fold_and_the_others_are_spread_evenly():
    keys = scrambled(np.arange(10_000) // 2, salt=0)
    y = np.arange(200) // 50
    assigner = FoldAssigner.of_sample(y, keys[:200], are_classes=True, seed=3)
    folds = assigner.folds_of(keys)
    assert folds[:200].tolist() == assign_folds(y, keys[:200], are_classes=True, seed=3).tolist()
    assert folds[::2].tolist() == folds[1::2].tolist()
    assert np.bincount(folds) == pytest.approx(2000, rel=0.1)
