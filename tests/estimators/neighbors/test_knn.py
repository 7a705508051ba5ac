import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors
from sklearn.exceptions import NotFittedError

import nearline
from nearline import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from nearline.search.voting import voters
from tests import reference

rng = np.random.default_rng(0)
X = rng.random((80, 3))
QUERIES = rng.random((30, 3))
LABELS = rng.choice(list("abcd"), (80, 2))


@pytest.mark.parametrize("weights", ["uniform", "distance", None, lambda d: np.exp(-d)])
@pytest.mark.parametrize("y", [LABELS[:, 0], LABELS])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_votes_are_those_of_scikit_learn_on_easy_data(queries, y, weights, monkeypatch):
    monkeypatch.setattr(voters, "PART_SIZE", 50)
    ours, theirs = (m.KNeighborsClassifier(4, weights=weights).fit(X, y) for m in (nearline, neighbors))
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), rtol=1e-13)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("y", [X[:, 0], X[:, :1], X])
def test_means_are_those_of_scikit_learn_on_easy_data(y, weights):
    ours, theirs = (m.KNeighborsRegressor(4, weights=weights).fit(X, y) for m in (nearline, neighbors))
    np.testing.assert_allclose(ours.predict(QUERIES), theirs.predict(QUERIES), rtol=1e-13, strict=True)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_leave_one_out_omits_the_row_itself_but_not_its_copies(algorithm):
    points = np.random.default_rng(1).integers(0, 3, (60, 2))
    table = reference.distances(points, points, 2) + np.diag([np.inf] * 60)
    for k in (1, 3, 59):
        rows = np.argsort(table, kind="stable")[:, :k]
        answer = NearestNeighbors(n_neighbors=k, algorithm=algorithm).fit(points).kneighbors()
        reference.assert_same(answer, (np.take_along_axis(table, rows, 1), rows))


def test_the_graph_holds_the_neighbours():
    model = NearestNeighbors(n_neighbors=1).fit([[0], [3], [1]])
    assert model.kneighbors_graph(mode="distance").toarray().tolist() == [[0, 0, 1], [0, 0, 2], [1, 0, 0]]
    assert model.kneighbors_graph([[2.9]], 2).toarray().tolist() == [[0, 1, 1]]


@pytest.mark.parametrize("scale", [5e-324, 1e300])
def test_distance_weights_work_at_any_scale(scale):
    model = KNeighborsRegressor(2, weights="distance").fit([[scale], [3 * scale]], [1.6e308, 0.8e308])
    assert model.predict([[0]]) == pytest.approx([1.4e308])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors must be an integer"),
        ({"n_neighbors": 2.5}, "n_neighbors must be an integer"),
        ({"n_neighbors": 81}, "n_neighbors <= n_samples_fit"),
        ({"p": 0}, "p must be"),
        ({"p": np.nan}, "p must be"),
        ({"metric": "nearby"}, "metric"),
        ({"metric_params": {"q": 1}}, "metric_params"),
        ({"algorithm": "fast"}, "algorithm must be"),
        ({"weights": "heavy"}, "weights must be"),
        ({"weights": np.zeros_like}, "zero weights"),
        ({"weights": np.negative}, "negative"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_a_bad_argument_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**settings).fit(X, LABELS).predict(X)


def test_a_failed_fit_leaves_the_model_unfitted():
    model = KNeighborsClassifier().fit(X, LABELS)
    with pytest.raises(ValueError, match=r"no label .* row 1"):
        model.fit(X[:3], ["a", None, "b"])
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_column_names_are_checked():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = KNeighborsRegressor().fit(frame, X[:, 0])
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("cba")])
    with pytest.warns(UserWarning, match="valid feature names"):
        model.predict(X)
