"""What the additive estimators take, give and refuse."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn import clone

import nearline as nl
from nearline.estimators.linear.additive import access, survey
from nearline.linear.additive import fitting
from nearline.runtime.errors import ModelFileError

RANDOM = np.random.default_rng(0)
ROWS = 900
FRAME = pd.DataFrame(
    {
        "age": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.uniform(20, 80, ROWS)),
        "town": RANDOM.choice(["ulm", "bonn", "kiel", None], ROWS),
        "dose": RANDOM.uniform(0, 4, ROWS),
    }
)
TOWNS = FRAME["town"].map({"ulm": 1.0, "bonn": -1.0, "kiel": 0.0}).fillna(0.5).to_numpy(float)
SCORE = np.nan_to_num(np.sin(FRAME["age"].to_numpy() / 10), nan=2) + TOWNS * FRAME["dose"].to_numpy() / 2
Y = SCORE + RANDOM.normal(size=ROWS) / 5
X = np.column_stack([FRAME["age"], TOWNS, FRAME["dose"]])
PROBLEMS = {
    "numbers": (nl.AdditiveRegressor(), Y),
    "log": (nl.AdditiveRegressor(link="log"), np.exp(Y / 2)),
    "two classes": (nl.AdditiveClassifier(), np.where(Y + RANDOM.normal(size=ROWS) > 0, "yes", "no")),
    "four classes": (nl.AdditiveClassifier(), np.digitize(Y + RANDOM.normal(size=ROWS), [-1, 0, 1])),
}
each_problem = pytest.mark.parametrize(("model", "y"), PROBLEMS.values(), ids=PROBLEMS)


def scores(model, rows):
    if hasattr(model, "decision_function"):
        return model.decision_function(rows)
    return np.log(model.predict(rows)) if model.link_ == "log" else model.predict(rows)


@each_problem
@pytest.mark.parametrize("sample", [300, survey.SAMPLE_ROWS])
def test_contributions_are_centred_and_add_up(model, y, sample, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", sample)
    weights = np.random.default_rng(1).uniform(0.5, 2, ROWS)
    model = clone(model).fit(FRAME, y, weights)
    contributions = model.contributions(FRAME)
    sums = model.intercept_ + contributions.sum(axis=1)
    if getattr(model, "link_", None) == "log":
        sums = np.minimum(sums, np.log(y.max()))
    assert_allclose(sums, scores(model, FRAME), atol=1e-12)
    assert_allclose(np.average(contributions, axis=0, weights=weights), 0, atol=1e-12)
    assert "town × dose" in model.term_names_
    if sample > ROWS:
        squares = np.average(contributions.reshape(ROWS, len(model.terms_), -1) ** 2, axis=0, weights=weights)
        assert_allclose(model.importances_, np.sqrt(squares.mean(axis=1)), atol=1e-12)


def test_under_a_log_link_the_parts_in_units_are_centred_and_add_up():
    model = nl.AdditiveRegressor(link="log").fit(X, np.exp(Y))
    base, parts = access.parts_in_units(model, X)
    assert_allclose(base + parts.sum(axis=1), model.predict(X))
    assert_allclose(parts.mean(axis=0), 0, atol=1e-12)


def test_probabilities_are_the_softmax_of_the_scores():
    model, y = PROBLEMS["four classes"]
    model = clone(model).fit(X, y)
    assert_allclose(model.predict_proba(X), special.softmax(model.decision_function(X), axis=1))


def test_balanced_classes_move_only_the_intercept():
    y = Y > 1.5
    plain, balanced = (nl.AdditiveClassifier(balanced=each).fit(X, y) for each in (False, True))
    assert_allclose(plain.decision_function(X) - balanced.decision_function(X), special.logit(y.mean()))


def test_an_effect_is_the_contribution_at_its_grid_and_names_its_categories():
    model = nl.AdditiveRegressor().fit(FRAME, Y)
    effect = model.effect("town × dose")
    towns, doses = (grid.ravel() for grid in np.meshgrid(*effect.grid, indexing="ij"))
    at_grid = model.contributions(pd.DataFrame({"age": 50.0, "town": towns, "dose": doses}))
    assert effect.grid[0].tolist() == ["bonn", "kiel", "ulm", None]
    assert_allclose(effect.values.ravel(), at_grid[:, model.term_names_.index(effect.name)], atol=1e-12)
    age = model.effect("age")
    assert np.isnan(age.grid[0][-1])
    assert age.values[-1] - np.interp(10 * np.pi, age.grid[0][:-1], age.values[:-1]) == pytest.approx(
        2, abs=0.1
    )


def test_beyond_the_range_a_curve_is_flat_and_what_is_new_has_the_average_effect():
    model = nl.AdditiveRegressor().fit(FRAME, Y)
    ends = pd.DataFrame(
        {"age": [FRAME["age"].min(), -1e300, FRAME["age"].max(), 1e300], "town": "ulm", "dose": 1.0}
    )
    low, lower, high, higher = model.predict(ends)
    assert (low, high) == (lower, higher)
    new = model.contributions(pd.DataFrame({"age": [50.0], "town": ["rome"], "dose": [np.nan]}))
    assert_allclose(new[0, 1:3], 0, atol=1e-12)


def test_every_spelling_of_a_categorical_column_gives_one_model():
    expected = nl.AdditiveRegressor().fit(FRAME, Y).predict(FRAME)
    codes = FRAME.assign(town=FRAME["town"].map({"bonn": 3, "kiel": 10, "ulm": 11}))
    for rows, categorical in [
        (FRAME.astype({"town": "category", "age": "Float64"}), None),
        (pl.from_pandas(FRAME), None),
        (pa.table(FRAME), None),
        (pa.table(codes.astype({"town": "category"})), None),
        (FRAME.to_numpy(), [1]),
        (FRAME.to_numpy().tolist(), [False, True, False]),
        (codes, ["town"]),
        (codes.astype({"town": "category"}), None),
    ]:
        assert_allclose(nl.AdditiveRegressor(categorical=categorical).fit(rows, Y).predict(rows), expected)


@pytest.mark.parametrize(("scale", "shift"), [(1e-150, 0), (1e300, 0), (1, 1e6)])
def test_units_do_not_matter(scale, shift):
    expected = nl.AdditiveRegressor().fit(X, Y).predict(X)
    moved = X * scale + shift
    found = nl.AdditiveRegressor().fit(moved, Y * scale + shift).predict(moved)
    assert_allclose((found - shift) / scale, expected, atol=1e-6)


@each_problem
def test_whole_weights_are_repeats_and_others_are_relative(model, y):
    counts = np.random.default_rng(1).integers(3, size=ROWS)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(scores(clone(model).fit(X, y, counts), X), scores(repeated, X), atol=1e-6)
    plain = scores(clone(model).fit(X, y), X)
    assert_allclose(scores(clone(model).fit(X, y, np.full(ROWS, 1e-200)), X), plain, atol=1e-6)


def test_large_whole_weights_are_warned_of():
    with pytest.warns(nl.NearlineWarning, match="counts as 1,000 rows"):
        nl.AdditiveRegressor(pairs=0).fit(X, Y, np.full(ROWS, 1000))


@each_problem
def test_partitions_and_threads_change_nothing(model, y, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 400)
    weights = np.arange(ROWS) >= 100  # a whole partition has none
    expected = scores(clone(model).set_params(n_jobs=1).fit(X, y, weights), X)
    assert_array_equal(scores(clone(model).fit(X, y, weights), X), expected)
    parts = da.from_array(X, ((100, 1, 499, 300), 3))
    lazy = scores(clone(model).fit(parts, y, weights), parts)
    assert_allclose(lazy.compute(), expected, atol=1e-6)


def test_a_dask_frame_may_have_text_that_only_a_late_partition_shows():
    frame = FRAME.sort_values("town")
    y = Y[frame.index]
    parts = dd.from_pandas(frame.reset_index(drop=True), 5)
    expected = nl.AdditiveRegressor().fit(frame, y).predict(frame)
    assert_allclose(nl.AdditiveRegressor().fit(parts, y).predict(parts).compute(), expected)


def test_all_rows_and_not_only_the_sample_set_the_coefficients(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 200)
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (40_000, 1))
    model = nl.AdditiveRegressor().fit(x, np.sin(3 * x[:, 0]) + random.normal(size=len(x)))
    assert np.std(model.predict(x) - np.sin(3 * x[:, 0])) < 0.03  # 200 rows leave about 0.15


@pytest.mark.parametrize("link", ["identity", "log"])
def test_exact_targets_and_degenerate_columns_are_fitted(link):
    x = np.random.default_rng(0).uniform(1, 2, 3000)
    rows = np.column_stack(
        [x, x, 2 * x, np.ones_like(x), np.full_like(x, np.nan), np.where(x > 1.5, 1, np.nan)]
    )
    y = 3 * x if link == "identity" else np.exp(x)
    assert_allclose(nl.AdditiveRegressor(link=link).fit(rows, y).predict(rows), y, atol=2e-3)
    assert_allclose(nl.AdditiveRegressor(link=link).fit(rows, np.full_like(x, 7)).predict(rows), 7)


def test_too_many_categories_are_warned_of():
    codes = np.arange(4000).reshape(-1, 1) // 2
    with pytest.warns(nl.NearlineWarning, match='"x0" have more categories than there is room for'):
        nl.AdditiveRegressor(categorical=[0]).fit(codes, np.random.default_rng(0).normal(size=len(codes)))


@pytest.mark.parametrize(
    ("arguments", "rows", "y", "cause"),
    [
        ({"categorical": ["place"]}, FRAME, Y, "lists 'place'"),
        ({"categorical": [3]}, X, Y, "lists 3"),
        ({"pairs": "all"}, X, Y, "pairs must be"),
        ({"pairs": -1}, X, Y, "pairs must be"),
        ({"link": "root"}, X, Y, "link must be"),
        ({"link": "log"}, X, Y, "targets of at least 0"),
        ({}, np.where(np.arange(ROWS)[:, None] == 5, np.inf, X), Y, "infinity at row 5"),
        ({}, X, np.where(np.arange(ROWS) == 5, np.nan, Y), "NaN at row 5"),
        ({}, FRAME.assign(dose=pd.Timestamp("2020-01-01")), Y, 'column "dose" must hold real numbers'),
        ({"straight": True}, np.ones((2, 5001)), [1, 2], "at most 5,000 columns"),
    ],
)
def test_bad_input_is_refused_by_its_cause(arguments, rows, y, cause):
    with pytest.raises(nl.NearlineError, match=cause):
        nl.AdditiveRegressor(**arguments).fit(rows, y)


def test_a_column_that_changes_its_kind_is_refused():
    model = nl.AdditiveRegressor().fit(FRAME, Y)
    with pytest.raises(nl.NearlineError, match='"town" holds numbers, but held text'):
        model.predict(FRAME.assign(town=1))
    with pytest.raises(nl.NearlineError, match='"dose" holds text, but held numbers'):
        model.predict(FRAME.assign(dose="1.5"))
    with pytest.raises(nl.NearlineError, match="no term 'mass'"):
        model.effect("mass")


@each_problem
def test_a_saved_model_has_the_same_answers_and_effects(model, y, tmp_path):
    model = clone(model).fit(FRAME, y)
    nl.save(model, tmp_path / "model")
    loaded = nl.load(tmp_path / "model")
    assert_array_equal(loaded.contributions(FRAME), model.contributions(FRAME))
    assert_array_equal(loaded.predict(FRAME), model.predict(FRAME))
    assert_array_equal(loaded.effects()[0].upper, model.effects()[0].upper)


@pytest.mark.parametrize(
    "change",
    [
        {"column": 3},
        {"column": -1},
        {"kind": 1},
        {"kind": 7},
        {"points": 1},
        {"points": 10**9},
        {"has_missing": False},
    ],
)
def test_a_saved_axis_that_would_mislead_a_kernel_is_refused(change):
    settings, state = nl.AdditiveRegressor().fit(X, Y).__nearline_save__()
    state["effects"]["terms"][0][0] |= change
    with pytest.raises(ModelFileError):
        nl.AdditiveRegressor.__nearline_restore__(settings, state)


def test_a_category_and_a_gap_that_the_sample_misses_get_their_effects(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 200)
    rare = np.setdiff1d(np.arange(ROWS), fitting.sample_numbers(ROWS, 200))[:10]
    frame = FRAME.copy()
    frame.loc[rare[:5], "town"] = "rome"
    frame.loc[rare[5:], "dose"] = np.nan
    y = Y + 50 * np.isin(np.arange(ROWS), rare)
    assert_allclose(nl.AdditiveRegressor().fit(frame, y).predict(frame)[rare], y[rare], atol=5)


def test_intervals_are_categories():
    frame = FRAME.assign(dose=pd.cut(FRAME["dose"], [0, 2, 4]))
    assert nl.AdditiveRegressor().fit(frame, Y).effect("dose").grid[0].tolist() == ["(0, 2]", "(2, 4]"]


def test_a_wide_table_without_any_effect_gives_the_mean():
    y = np.exp(Y)
    assert_allclose(
        nl.AdditiveRegressor(link="log").fit(np.zeros((ROWS, 120)), y).predict(np.ones((1, 120))), y.mean()
    )
