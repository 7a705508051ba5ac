"""The table models `additive` and `logistic`: dates, skewed targets, equations, and streams."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import nearline as nl
from nearline.estimators.linear.additive import access
from nearline.tables.models.learners import additive

pytestmark = pytest.mark.filterwarnings('ignore:column "size". missing')

RANDOM = np.random.default_rng(0)
ROWS = 3000
TABLE = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.uniform(10, 30, ROWS)),
        "town": RANDOM.choice(["ulm", "bonn", "kiel"], ROWS),
        "age": RANDOM.uniform(-2, 2, ROWS),
    }
)
SCORE = (
    TABLE["size"].fillna(40) / 10
    + np.where(TABLE["town"] == "ulm", TABLE["age"], np.sin(2 * TABLE["age"]))
    - 2
)
NOISY = SCORE + RANDOM.normal(size=ROWS) / 2


def parts_of(model, table):
    outputs = model.predict_table(table, explain=True).to_pandas()
    return outputs, outputs.filter(like="contribution_")


def test_a_date_gives_its_weekday_season_and_hour_only_where_they_help():
    moments = pd.Series(pd.Timestamp("2019-01-01") + pd.to_timedelta(RANDOM.integers(26_000, size=ROWS), "h"))
    weekend = 2.0 * (moments.dt.day_of_week >= 5)
    noon = np.cos(np.pi * (moments.dt.hour - 12) / 12)
    table = pd.DataFrame({"when": moments.astype(str), "y": weekend + noon + RANDOM.normal(size=ROWS) / 4})
    effects = {effect.name: effect for effect in nl.TableModel("y", model="additive").fit(table).effects()}
    weekday = effects["when (weekday)"]
    assert weekday.grid[0][weekday.values > 0].tolist() == ["Saturday", "Sunday"]
    assert effects["when (hour)"].importance == pytest.approx(noon.std(), abs=0.03)
    assert effects["when (season)"].importance < 0.02


def test_a_skewed_target_is_fitted_by_its_log_and_answered_in_its_own_units():
    table = TABLE.assign(price=1000 * np.exp(SCORE) * RANDOM.gamma(50, 0.02, ROWS))
    model = nl.TableModel("price", model="additive").fit(table)
    outputs, parts = parts_of(model, table)
    assert model.estimator_.link_ == "log"
    assert np.median(np.abs(outputs["prediction"] / (1000 * np.exp(SCORE)) - 1)) < 0.04
    assert_allclose(outputs["base"] + parts.sum(axis=1), outputs["prediction"])
    assert_allclose(parts.mean(), 0, atol=1e-8)
    limits = model.predict_table(table, interval=0.9).to_pandas()
    assert table["price"].between(limits["lower"], limits["upper"]).mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("cuts", [[0], [-0.5, 1]])
def test_the_equations_of_logistic_regression_give_its_scores(cuts):
    model = nl.TableModel("y", model="logistic").fit(TABLE.assign(y=np.digitize(NOISY, cuts)))
    values = {"size": TABLE["size"].fillna(0), "size=(missing)": TABLE["size"].isna(), "age": TABLE["age"]}
    values |= {f"town={town}": TABLE["town"] == town for town in ("bonn", "kiel", "ulm")}
    scores = [
        equation["intercept"] + sum(weight * values[name] for name, weight in equation["terms"].items())
        for equation in model.summary()["equations"]
    ]
    scores = np.column_stack(scores if len(cuts) > 1 else [np.zeros(ROWS), *scores])
    X = np.column_stack([TABLE["size"], TABLE["town"].astype("category").cat.codes, TABLE["age"]])
    assert_allclose(special.softmax(scores, axis=1), model.estimator_.predict_proba(X), atol=1e-10)


@pytest.mark.parametrize("y", [NOISY, np.exp(NOISY), NOISY > 0, np.digitize(NOISY, [-0.5, 1])], ids=range(4))
def test_a_stream_is_fitted_on_all_rows_and_scores_as_in_memory(y, tmp_path):
    path = tmp_path / "table.csv"
    TABLE.assign(y=y).to_csv(path, index=False)
    differences = []
    for seed in range(3):  # the two deal their folds differently, and the mean evens out the luck of that
        held = nl.TableModel("y", model="additive", seed=seed).fit(path)
        streamed = nl.TableModel("y", model="additive", seed=seed).fit(path, memory="100KB")
        differences.append(streamed.score_ - held.score_)
    assert any("streamed" in note for note in streamed.notes_)
    assert abs(np.mean(differences)) < 0.015
    X = np.column_stack([TABLE["size"], TABLE["town"].astype("category").cat.codes, TABLE["age"]])
    expected, found = (access.link_scores(model.estimator_, X) for model in (held, streamed))
    assert np.std(found - expected) < 0.1 * np.std(expected)
    assert_allclose(streamed.estimator_.contributions(X).mean(axis=0), 0, atol=1e-10)


def test_on_a_stream_no_fold_chooses_the_terms_that_score_it(tmp_path, monkeypatch):
    samples = []

    def spy(unfitted, sample, *others):
        samples.append(set(sample.y))
        return access.drafted(unfitted, sample, *others)

    monkeypatch.setattr(additive, "drafted", spy)
    TABLE.assign(y=NOISY).to_csv(tmp_path / "table.csv", index=False)
    nl.TableModel("y", model="additive").fit(tmp_path / "table.csv", memory="100KB")
    *of_folds, whole = samples
    assert len(of_folds) == 5
    assert sorted(y for sample in of_folds for y in whole - sample) == sorted(whole)
