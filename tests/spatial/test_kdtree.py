"""`KDTree` answers in the shapes and containers of SciPy's, and exactly."""

import math
import pickle

import numpy as np
import pytest
from scipy import spatial

from nearline import KDTree
from tests import reference
from tests.processes import python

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
    tree = KDTree(points)
    expected = points.astype(float)
    points[:] = 0
    np.testing.assert_array_equal(tree.data, expected, strict=True)
    np.testing.assert_array_equal(tree.mins, expected.min(axis=0))
    np.testing.assert_array_equal(tree.maxes, expected.max(axis=0))
    assert not tree.data.flags.writeable


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KDTree([1, 2]), "shape"),
        (lambda: KDTree([[1j]]), "real numbers"),
        (lambda: KDTree([[0, np.inf]]), "infinity at row 0, column 1"),
        (lambda: KDTree(POINTS[:, :0]), "shape"),
        (lambda: KDTree(POINTS).query_ball_point([1, 2], 1), "length 3"),
        (lambda: KDTree(POINTS).query_ball_point([1, 2, np.nan], 1, return_length=True), "NaN at row 0"),
        (lambda: KDTree(POINTS).query_ball_point(POINTS, [1, 2]), "one for each point"),
        (lambda: KDTree(POINTS).query_pairs(np.nan), "radius"),
        (lambda: KDTree(POINTS).query_ball_tree(KDTree([[1]]), 1), "3 columns"),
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


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("boxsize", [None, [16, 0]])
def test_radius_methods_agree_with_the_table_of_distances(p, boxsize):
    rng = np.random.default_rng(0)
    a = rng.integers(0, 16, (70, 2))
    b = rng.integers(0, 16, (900, 2))
    weights = rng.integers(0, 5, 900)
    gaps = np.abs(a[:, None] - b)
    if boxsize:
        gaps[:, :, 0] = np.minimum(gaps[:, :, 0], 16 - gaps[:, :, 0])
    table = reference.distances(gaps.reshape(-1, 2), [[0, 0]], p).reshape(70, 900)
    ours = KDTree(a, boxsize=boxsize)
    theirs = pickle.loads(pickle.dumps(KDTree(b, boxsize=boxsize)))
    for r in (-1, 0, 5, 13, np.inf):
        lists = [np.flatnonzero(row <= r).tolist() for row in table]
        assert theirs.query_ball_point(a, r, p).tolist() == lists
        assert ours.query_ball_tree(theirs, r, p) == lists
        assert theirs.query_ball_point(a, r, p, return_length=True).tolist() == list(map(len, lists))
        assert ours.sparse_distance_matrix(theirs, r, p, "dict") == {
            (i, j): table[i, j] for i, row in enumerate(lists) for j in row
        }
    for radii in ([5, 0, 13, 5], np.arange(-1, 20, 0.5)):
        assert ours.count_neighbors(theirs, radii, p).tolist() == [(table <= r).sum() for r in radii]
    bins = ours.count_neighbors(theirs, [0, 5, 5, 13], p, (None, weights), cumulative=False)
    assert bins.cumsum().tolist() == [((table <= r) * weights).sum() for r in (0, 5, 5, 13)]


def test_pairs_are_listed_once():
    tree = KDTree([[0], [1], [1], [9]], boxsize=10)
    assert tree.query_pairs(1) == {(0, 1), (0, 2), (0, 3), (1, 2)}
    assert tree.query_pairs(0, output_type="ndarray").tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="row 1, column 0"):
        KDTree([[0], [10]], boxsize=10)


@pytest.mark.parametrize("output_type", ["dok_matrix", "coo_matrix", "dok_array", "coo_array"])
def test_a_distance_matrix_comes_in_the_format_that_is_asked_for(output_type):
    matrix = KDTree([[0], [3]]).sparse_distance_matrix(KDTree([[1], [5], [9]]), 2, output_type=output_type)
    assert type(matrix).__name__ == output_type
    assert matrix.toarray().tolist() == [[1, 0, 0], [2, 2, 0]]


def test_pairs_count_as_the_product_of_their_weights():
    tree = KDTree([[0], [1], [5]])
    assert tree.count_neighbors(tree, [-1, 0, 1], weights=[2, 3, 5]).tolist() == [0, 38, 50]
    assert tree.count_neighbors(KDTree(np.empty((0, 1))), 9) == 0


def test_the_indices_keep_near_points_together():
    points = np.random.default_rng(0).permutation(1000)[:, None]
    in_order = points[KDTree(points).indices, 0]
    assert sorted(in_order) == list(range(1000))
    assert np.abs(in_order - np.arange(1000)).max() < 32


def test_importing_the_tree_loads_neither_scipys_modules_nor_scikit_learn():
    program = """
        import sys
        from nearline import KDTree
        print([name for name in ("scipy.sparse", "scipy.spatial", "sklearn") if name in sys.modules])
    """
    assert python(program) == "[]"


@pytest.mark.parametrize(("columns", "boxsize"), [(3, None), (3, 16), (12, None)])
def test_single_and_small_radius_calls_answer_as_a_large_one_does(columns, boxsize):
    """After its first call, a tree takes a short cut for one point."""
    points = np.random.default_rng(0).integers(0, 16, (700, columns)).astype(float)
    tree = KDTree(points, boxsize=boxsize)
    for r, p in ((columns + 1, 2), (3.0 * columns, 1), (0.0, 2), (math.inf, 2)):
        lists = tree.query_ball_point(points, np.full(700, r), p)
        for i in range(20):
            assert tree.query_ball_point(points[i], r, p) == lists[i]
            assert tree.query_ball_point(points[i].astype(np.float32), r, p, return_length=True) == len(
                lists[i]
            )
        assert tree.query_ball_point(points[:5], r, p).tolist() == lists[:5].tolist()
    assert tree.query_ball_point(points[0], -1.0) == []
    with np.errstate(over="ignore"):
        huge = np.resize([1, -1], columns) * np.longdouble(1e200) ** 2
    for bad in (huge, np.full(columns, math.nan), np.zeros(columns + 1)):
        with pytest.raises(ValueError, match=r"infinity|NaN|length"):
            tree.query_ball_point(bad, 1.0)


def test_one_point_may_have_more_neighbours_than_the_short_cut_has_room_for():
    tree = KDTree(np.random.default_rng(0).random((40_000, 2)))
    for _ in range(2):
        assert tree.query_ball_point(np.zeros(2), 2.0) == list(range(40_000))


def test_a_query_far_outside_a_periodic_box_is_as_its_image_inside():
    rng = np.random.default_rng(0)
    tree = KDTree(rng.integers(0, 64, (3000, 2)) / 8, boxsize=8)
    inside = rng.integers(0, 128, (200, 2)) / 16
    outside = inside + 8 * rng.integers(-(10**6), 10**6, (200, 2)) // rng.choice([1, 10**6], (200, 1)) * 8
    np.testing.assert_array_equal(tree.query(outside, 9), tree.query(inside, 9))
    counts = [tree.query_ball_point(each, 3, return_length=True) for each in (outside, inside)]
    np.testing.assert_array_equal(*counts)
