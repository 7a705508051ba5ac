import numpy as np
import pytest
from scipy import spatial

from nearline import KDTree

rng = np.random.default_rng(0)
POINTS = rng.random((7, 3))


@pytest.mark.parametrize("shape", [(3,), (1, 3), (5, 3), (2, 4, 3), (0, 3)])
@pytest.mark.parametrize("k", [1, 2, 7, 9, [1], [3, 1], [2, 30]])
@pytest.mark.parametrize(("p", "bound"), [(2, np.inf), (1, 0.8), (np.inf, 0.3), (2, 0)])
def test_shapes_types_and_padding_are_those_of_scipy(shape, k, p, bound):
    x = np.random.default_rng(1).random(shape)
    answers = (tree(POINTS).query(x, k, p=p, distance_upper_bound=bound) for tree in (KDTree, spatial.KDTree))
    for ours, theirs in zip(*answers, strict=True):
        assert type(ours) is type(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=1e-14, strict=True)


def test_the_upper_bound_is_strict():
    tree = KDTree([[3, 4]])
    assert tree.query([0, 0], distance_upper_bound=5) == (np.inf, 1)
    assert tree.query([0, 0], distance_upper_bound=np.nextafter(5, 6)) == (5, 0)


def test_an_empty_tree_finds_nothing():
    assert KDTree(np.empty((0, 2))).query([1, 2]) == (np.inf, 0)


def test_the_data_is_a_read_only_copy():
    points = np.float32(POINTS)
    tree, expected = KDTree(points), points.astype(float)
    points[:] = 0
    np.testing.assert_array_equal(tree.data, expected, strict=True)
    np.testing.assert_array_equal([tree.mins, tree.maxes], [expected.min(axis=0), expected.max(axis=0)])
    assert not tree.data.flags.writeable


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KDTree([1, 2]), "shape"),
        (lambda: KDTree([[1j]]), "real numbers"),
        (lambda: KDTree(np.ma.masked_equal([[1, 2]], 2)), "masked"),
        (lambda: KDTree(POINTS).query([1, 2]), "length 3"),
        (lambda: KDTree(POINTS).query([1, 2, np.nan]), "NaN at row 0, column 2"),
        (lambda: KDTree(POINTS).query(POINTS, 0), "k must be"),
        (lambda: KDTree(POINTS).query(POINTS, p=0.5), "p must be"),
        (lambda: KDTree(POINTS).query(POINTS, distance_upper_bound=np.nan), "distance_upper_bound"),
        (lambda: KDTree(POINTS).query(POINTS, workers=0), "workers"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
