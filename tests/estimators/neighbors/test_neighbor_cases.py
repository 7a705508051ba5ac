"""Small inputs on which other libraries go wrong, and published results."""

import numpy as np
import pytest

from nearline import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, NearlineWarning

pytestmark = pytest.mark.parametrize("algorithm", ["kd_tree", "brute", "auto"])


def find(algorithm, points, queries, k=1, **settings):
    points, queries = (np.reshape(array, (len(array), -1)) for array in (points, queries))
    distances, rows = (
        NearestNeighbors(n_neighbors=k, algorithm=algorithm, **settings).fit(points).kneighbors(queries)
    )
    return distances.tolist(), rows.tolist()


def test_a_large_offset_does_not_cancel(algorithm):
    assert find(algorithm, 1.8e9 + np.array([0, 3, 7, 11]), [1.8e9 + 10], 2) == ([[1, 3]], [[3, 2]])


def test_one_large_column_does_not_drown_the_others(algorithm):
    digits = np.random.default_rng(0).integers(0, 10, (700, 16))
    squares = ((digits[500:, None] - digits[:500]) ** 2).sum(axis=2)
    points = digits + 1.8e9 * (np.arange(16) == 0)
    distances, rows = find(algorithm, points[:500], points[500:], 5)
    assert rows == np.argsort(squares, kind="stable")[:, :5].tolist()
    assert distances == np.sqrt(np.sort(squares)[:, :5]).tolist()


def test_a_row_is_at_distance_zero_from_itself(algorithm):
    rng = np.random.default_rng(0)
    X = 1e5 + rng.random((60, 16))
    y = rng.random(60)
    model = KNeighborsRegressor(weights="distance", algorithm=algorithm).fit(X, y)
    assert not model.kneighbors(X)[0][:, 0].any()
    np.testing.assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("unit", [1, 2.0**-40])
def test_high_powers_neither_overflow_nor_underflow(algorithm, unit):
    points = np.array([9000, 5000, 2000, 7000]) * unit
    assert find(algorithm, points, [0], 2, p=100) == ([[2000 * unit, 5000 * unit]], [[2, 1]])


def test_tied_distances_go_to_the_lowest_row(algorithm):
    grid = [(i, j) for i in range(12) for j in range(12)]
    corners = [(i, j) for i in range(11) for j in range(11)]
    assert find(algorithm, grid, np.add(corners, 0.5))[1] == [[12 * i + j] for i, j in corners]


def test_a_tied_vote_goes_to_the_first_class(algorithm):
    assert KNeighborsClassifier(2, algorithm=algorithm).fit([[1], [9]], ["near", "far"]).predict([[0]]) == [
        "far"
    ]


def test_repeated_rows_give_their_first_copies(algorithm):
    assert find(algorithm, np.arange(200_000) % 3, [0.9, 5], 3)[1] == [[1, 4, 7], [2, 5, 8]]


def test_exact_matches_share_all_the_weight(algorithm):
    model = KNeighborsRegressor(3, weights="distance", algorithm=algorithm)
    assert model.fit([[2], [2], [3], [9]], [10, 20, 500, 0]).predict([[2]]) == [15]


@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
def test_a_cell_that_is_not_finite_is_named(algorithm, bad, word):
    clean, dirty = np.ones((2, 300, 4))
    dirty[211, 2] = bad
    for points, queries in ((dirty, clean), (clean, dirty)):
        with pytest.raises(ValueError, match=f"{word} at row 211, column 2"):
            find(algorithm, points, queries)


def test_the_model_owns_its_data(algorithm):
    X = np.arange(100.0)[:, None]
    y = np.arange(100.0)
    model = KNeighborsRegressor(1, algorithm=algorithm).fit(X, y)
    X *= -1
    y *= -1
    assert model.predict([[70.25]]) == [70]


def test_bytes_do_not_wrap_around(algorithm):
    assert find(algorithm, np.uint8([250, 20, 100, 60]), np.uint8([10])) == ([[10]], [[1]])


def test_integers_that_float64_rounds_are_reported(algorithm):
    with pytest.warns(NearlineWarning, match="row 1, column 0.*subtract an offset"):
        find(algorithm, [2**60, 2**60 + 1], [2**60])


@pytest.mark.parametrize(
    ("p", "row", "distance"), [(1, 0, 4), (2, 0, 4), (3, 1, 3.78), (4, 1, 3.57), (np.inf, 1, 3)]
)
def test_the_textbook_metrics(algorithm, p, row, distance):
    distances, rows = find(algorithm, [(5, 1), (4, 4)], [(1, 1)], p=p)
    assert round(distances[0][0], 2) == distance
    assert rows == [[row]]


def test_the_textbook_tree(algorithm):
    assert find(algorithm, [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)], [(3, 4.5)])[1] == [[0]]


def test_the_published_optdigits_accuracies(algorithm, data):
    train, test = (np.loadtxt(data / f"optdigits.{part}", delimiter=",") for part in ("tra", "tes"))
    models = [
        KNeighborsClassifier(k, algorithm=algorithm).fit(train[:, :-1], train[:, -1]) for k in range(1, 12)
    ]
    accuracies = " ".join(f"{100 * model.score(test[:, :-1], test[:, -1]):.2f}" for model in models)
    assert accuracies == "98.00 97.38 97.83 97.61 97.89 97.77 97.66 97.66 97.72 97.55 97.89"


def test_leave_one_out_on_sonar(algorithm, data):
    table = np.loadtxt(data / "sonar.all-data", delimiter=",", dtype=str)
    model = KNeighborsClassifier(1, algorithm=algorithm).fit(table[:, :-1].astype(float), table[:, -1])
    assert (model.predict(None) == table[:, -1]).sum() == 172
