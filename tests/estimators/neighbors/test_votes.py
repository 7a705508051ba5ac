"""Ties, weights, rejection, explanation and adding rows."""

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn import clone

import nearline as nl
from nearline.search.indexes import growing, index
from tests import reference

rng = np.random.default_rng(0)
GRID = rng.integers(0, 5, (150, 2))
LABELS = rng.choice(list("abc"), 150)
VALUES = rng.normal(size=150)
WEIGHTS = rng.choice([0, 0.3, 1, 7], 150)
QUERIES = rng.integers(0, 9, (40, 2)) / 2


def test_a_tied_vote_goes_to_the_first_class_or_the_nearest():
    for rule, expected in (("first", "far"), ("nearest", "near")):
        model = nl.KNeighborsClassifier(2, tie_break=rule).fit([[1], [9]], ["near", "far"])
        assert model.predict([[0], [5]]).tolist() == [expected, "far"]


@pytest.mark.parametrize("weights", ["uniform", "distance", "gaussian", "softmax", lambda d: 1 / (1 + d)])
def test_with_ties_included_row_order_changes_no_bit(weights):
    results = []
    for order in (np.arange(150), np.random.default_rng(1).permutation(150)):
        settings = {"n_neighbors": 4, "weights": weights, "include_ties": True}
        X = GRID[order]
        w = WEIGHTS[order]
        classifier = nl.KNeighborsClassifier(**settings, tie_break="nearest").fit(X, LABELS[order], w)
        regressor = nl.KNeighborsRegressor(**settings).fit(X, VALUES[order], w)
        own = regressor.predict(None)[np.argsort(order)]
        results.append(
            [classifier.predict(QUERIES), classifier.predict_proba(QUERIES), regressor.predict(QUERIES), own]
        )
    np.testing.assert_equal(*results)


def test_every_row_at_the_kth_distance_votes():
    table = reference.distances(GRID, QUERIES, 2)
    voters = table <= np.sort(table)[:, [6]]
    model = nl.KNeighborsRegressor(7, include_ties=True).fit(GRID, VALUES)
    np.testing.assert_allclose(model.predict(QUERIES), voters @ VALUES / voters.sum(axis=1), rtol=1e-12)
    assert [sorted(e.neighbors) for e in model.explain(QUERIES)] == [list(np.flatnonzero(v)) for v in voters]


@pytest.mark.parametrize(
    ("settings", "formula"),
    [
        ({"weights": "gaussian", "bandwidth": 0.7}, lambda d: np.exp(-(d**2) / 0.98)),
        ({"weights": "gaussian"}, lambda d: np.exp(-((d / d[:, -1:]) ** 2) / 2)),
        ({"weights": "softmax", "temperature": 0.07}, lambda d: np.exp(-d / 0.07)),
    ],
)
def test_weights_follow_their_formulas_and_rows_of_weight_0_are_absent(settings, formula):
    kept = np.flatnonzero(WEIGHTS)
    distances, rows = reference.nearest(GRID[kept], QUERIES + 0.1, 12)
    weights = formula(distances) * WEIGHTS[kept][rows]
    model = nl.KNeighborsRegressor(12, **settings).fit(GRID, VALUES, WEIGHTS)
    mean, spread = model.predict(QUERIES + 0.1, return_std=True)
    np.testing.assert_allclose(mean, np.average(VALUES[kept][rows], 1, weights), rtol=1e-11)
    np.testing.assert_allclose(
        spread**2, np.average((VALUES[kept][rows] - mean[:, None]) ** 2, 1, weights), rtol=1e-9
    )
    assert np.isfinite(model.predict([[1e9, 1e9]]))


def test_class_weights_are_sample_weights():
    counts = {label: np.sum(label == LABELS) for label in "abc"}
    for class_weight, each in (
        ({"a": 3, "b": 0}, {"a": 3, "b": 0, "c": 1}),
        ("balanced", {c: 1 / n for c, n in counts.items()}),
    ):
        ours = nl.KNeighborsClassifier(class_weight=class_weight).fit(GRID, LABELS)
        twin = nl.KNeighborsClassifier().fit(GRID, LABELS, [each[label] for label in LABELS])
        np.testing.assert_array_equal(ours.predict_proba(QUERIES), twin.predict_proba(QUERIES))
    with pytest.raises(ValueError, match='names "A"'):
        nl.KNeighborsClassifier(class_weight={"A": 2}).fit(GRID, LABELS)


def test_an_infinite_weight_outvotes_the_rest():
    with np.errstate(divide="ignore"):
        assert (
            nl.KNeighborsRegressor(3, weights=lambda d: d**-2)
            .fit([[2], [2], [3]], [10, 20, 500])
            .predict([[2]])
            == 15
        )


def test_a_vote_share_below_the_threshold_is_rejected():
    model = nl.KNeighborsClassifier(5).fit(np.arange(10)[:, None], list("aaaaabbbbb"))
    assert model.predict_or_reject([[0], [3], [4], [9]], 0.8).tolist() == ["a", "a", None, "b"]
    assert nl.RadiusNeighborsClassifier().fit([[0]], ["a"]).predict_or_reject([[1], [5]], 0).tolist() == [
        "a",
        None,
    ]


def test_quantiles_are_numpys_for_equal_weights_and_follow_the_weight_otherwise():
    levels = [0, 0.1, 0.5, 0.75, 1]
    rows = reference.nearest(GRID, QUERIES, 9)[1]
    found = nl.KNeighborsRegressor(9).fit(GRID, VALUES).predict_quantiles(QUERIES, levels)
    np.testing.assert_allclose(found, np.quantile(VALUES[rows], levels, axis=1).T, atol=1e-14)
    exact = nl.KNeighborsRegressor(3, weights="distance").fit([[2], [2], [3]], [10, 20, 500])
    assert exact.predict_quantiles([[2]], [0, 0.5, 1]).tolist() == [[10, 15, 20]]


def test_an_explanation_adds_up_to_its_prediction():
    model = nl.KNeighborsClassifier(3, weights="distance").fit([[1], [2], [4], [9]], list("abbc"))
    (only,) = model.explain([[0]])
    assert only.prediction == "a"
    assert only.neighbors.tolist() == [0, 1, 2]
    assert only.labels.tolist() == list("abb")
    assert only.distances.tolist() == [1, 2, 4]
    assert only.weights.tolist() == [4 / 7, 2 / 7, 1 / 7]


def test_an_empty_radius_gives_nan_and_a_warning():
    with pytest.warns(nl.NearlineWarning, match="no neighbors"):
        predictions = nl.RadiusNeighborsRegressor(1).fit([[0], [1]], np.array([3, 4])).predict([[0], [9]])
    np.testing.assert_array_equal(predictions, [3.5, np.nan])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        nl.KNeighborsClassifier(class_weight="balanced", weights="distance"),
        nl.KNeighborsRegressor(include_ties=True, metric="sqeuclidean"),
        nl.RadiusNeighborsRegressor(3),
    ],
)
def test_adding_rows_equals_a_fresh_fit(model, form, monkeypatch):
    monkeypatch.setattr(growing, "_SMALLEST_PART", 2)
    y = np.sort(LABELS)[::-1] if hasattr(model, "tie_break") else VALUES
    grown = clone(model)
    for rows in np.split(np.arange(150), [30, 31, 120, 140, 145, 149]):
        grown.partial_fit(form(GRID[rows]), y[rows], sample_weight=WEIGHTS[rows])
    assert len(grown._source.index._searcher.parts) > 2
    nl.save(grown, "model")
    fresh = clone(model).fit(GRID, y, WEIGHTS)
    for queries in (QUERIES, None):
        for each in (grown, nl.load("model")):
            np.testing.assert_equal(
                [dict(e) for e in each.explain(queries)], [dict(e) for e in fresh.explain(queries)]
            )


def test_adding_rows_one_by_one_rebuilds_each_only_a_few_times(monkeypatch):
    built = []
    make = index.Planner
    monkeypatch.setattr(index, "Planner", lambda data, *rest: built.append(len(data)) or make(data, *rest))
    model = nl.NearestNeighbors().fit(rng.random((50_000, 2)))
    for row in rng.random((600, 1, 2)):
        model.partial_fit(row)
    assert model.n_samples_fit_ == 50_600
    assert max(built[1:]) <= 600
    assert sum(built[1:]) < 600 * 300


@pytest.mark.parametrize("model", [nl.KNeighborsRegressor(3), nl.RadiusNeighborsRegressor(3)])
def test_a_few_voters_among_many_rows_answer_as_if_alone(model):
    weights = WEIGHTS == 7
    alone = clone(model).fit(GRID[weights], VALUES[weights]).predict(QUERIES)
    np.testing.assert_array_equal(model.fit(GRID, VALUES, weights).predict(QUERIES), alone)
    searched = model._source.eligible_rows(model._targets, holdout=None, n_jobs=1).index
    assert searched.shape[0] == weights.sum()


def test_a_memory_mapped_model_takes_more_rows():
    joblib.dump(nl.KNeighborsClassifier(1).fit(GRID, LABELS), "model")
    assert joblib.load("model", mmap_mode="r").partial_fit([[9, 9]], ["a"]).predict([[8, 8]]) == ["a"]


def test_a_file_holds_the_class_weights_of_the_fit():
    model = nl.KNeighborsClassifier(30).fit(GRID, LABELS).set_params(class_weight={"b": 100})
    nl.save(model, "model")
    np.testing.assert_array_equal(nl.load("model").predict_proba(QUERIES), model.predict_proba(QUERIES))
