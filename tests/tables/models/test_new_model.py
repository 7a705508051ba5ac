"""A new model is one class and one line in the catalogue. Everything else then works."""

from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import nearline
from nearline.tables.columns.tallies import Numbers
from nearline.tables.models.catalogue import MODELS, Listing, model_choices
from nearline.tables.models.contributions import contributions_by_steps
from nearline.tables.models.learner import Learner, Predictions, ReportPicture
from nearline.tables.models.stream_plans import FoldEstimators, FromSummaries
from nearline.tables.streaming.passes import PassResults

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")

MEMORIES = pytest.mark.parametrize("memory", [None, "60KB"], ids=["held", "streamed"])


class MarginalLearner(Learner):
    """Each column's slope is its covariance with the target, as if the others were not there."""

    title = "marginal slopes"
    estimator_types = (LinearRegression,)
    setting_names = ("damping",)

    def choose(self, rows):
        return {"damping": 1.0} | self.fixed

    def make(self, rows, settings):
        return LinearRegression()

    def fit(self, rows, settings):
        return self.solve(rows, settings, self.summarise(rows.X, rows.y))

    def plan_stream(self, sample, settings, stream):
        return FromSummaries(self.summarise, lambda summary: self.solve(sample, settings, summary))

    def summarise(self, X, y):
        return Numbers.of(np.column_stack([X * y[:, None], X, y]))

    def solve(self, rows, settings, summary):
        products, columns = np.split(summary.mean[:-1], 2)
        target = summary.mean[-1]
        estimator = self.make(rows, settings)
        estimator.coef_ = settings["damping"] * (products - columns * target)
        estimator.intercept_ = target - columns @ estimator.coef_
        return estimator

    def answer(self, estimator, X):
        return Predictions(estimator.predict(X), -np.abs(X).max(axis=1), np.zeros(len(X), bool))

    def explain(self, estimator, X, background):
        return contributions_by_steps(X, background, estimator.predict, np.zeros((X.shape[1], 1)))

    def equations(self, estimator, encoding, outputs):
        terms = dict(zip(encoding.names(), estimator.coef_.tolist(), strict=True))
        return [{"of": outputs[0], "intercept": estimator.intercept_, "terms": terms}]

    def pictures_of_sample(self, sample, final):
        rows = sample.rows
        predictions = self.fit(rows, self.choose(rows)).predict(rows.X)
        yield ReportPicture(
            f"What marginal slopes leave{sample.caption_end}", "residuals", (rows.y, predictions)
        )


class OwnPassLearner(MarginalLearner):
    """The same model, which makes its summaries in a pass of its own."""

    def plan_stream(self, sample, settings, stream):
        def by_fold(run):
            folds = np.unique(run.folds.scored_in).tolist()
            return PassResults(
                {
                    f: self.summarise(run.X[run.folds.scored_in == f], run.y[run.folds.scored_in == f])
                    for f in folds
                },
                {},
            )

        summaries = stream.passes.map_reduce(by_fold, PassResults.merge).results
        estimators = []
        for fold in range(stream.n_folds + 1):
            others = [summary for own, summary in summaries.items() if own != fold]
            estimators.append(self.solve(sample, settings, reduce(Numbers.merge, others)))
        return FoldEstimators(estimators, settings)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(MODELS, "marginal", Listing(f"{__name__}:MarginalLearner", ("regression",)))


@pytest.fixture
def table():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 600))
    return pd.DataFrame({"a": 10 + 3 * a, "b": b, "y": 4 * a - 2 * b + noise})


def fitted(table, memory, **arguments):
    model = nearline.TableModel("y", **arguments).fit(table, memory=memory)
    assert any("streamed" in note for note in model.notes_) == (memory is not None)
    return model


def slopes(table):
    """The model's definition: in standard units, each column's covariance with the target."""
    columns = table[["a", "b"]]
    standard = (columns - columns.mean()) / columns.std(ddof=0)
    return standard, standard.mul(table["y"], axis=0).mean()


@MEMORIES
def test_it_is_fitted_and_predicts(table, memory):
    model = fitted(table, memory, model="marginal", settings={"damping": 0.9})
    standard, expected = slopes(table)
    assert model.settings_ == {"damping": 0.9}
    assert 0.9 < model.score_ < 0.96
    assert_allclose(model.predict(table), table["y"].mean() + standard @ (0.9 * expected), atol=1e-10)


@MEMORIES
def test_it_explains_rejects_and_gives_intervals(table, memory):
    model = fitted(table, memory, model="marginal")
    standard, expected = slopes(table)
    found = model.predict_table(table, explain=True, interval=0.9, reject=0.2).to_pandas()
    assert_allclose(found[["contribution_a", "contribution_b"]], standard * expected, atol=1e-10)
    assert table["y"].between(found["lower"], found["upper"]).mean() == pytest.approx(0.9, abs=0.02)
    assert found["prediction"].isna().mean() == pytest.approx(0.2, abs=0.02)


@MEMORIES
def test_it_has_a_summary_and_a_report(table, memory):
    model = fitted(table, memory, model="marginal")
    _, expected = slopes(table)
    (equation,) = model.summary()["equations"]
    assert equation["terms"] == pytest.approx(expected.to_dict())
    nearline.write_report(model, "report.html")
    page = Path("report.html").read_text("utf-8")
    assert "The best model is <strong>marginal slopes</strong>" in page
    assert "<figcaption>What marginal slopes leave.</figcaption>" in page


@MEMORIES
def test_auto_compares_it(table, memory):
    scores = {each["name"]: each["score"] for each in fitted(table, memory).models_}
    assert scores["marginal"] == fitted(table, memory, model="marginal").score_
    assert "linear" in scores


def test_the_command_line_is_offered_it():
    assert "marginal" in model_choices()


def test_it_may_make_its_own_passes(table, monkeypatch):
    monkeypatch.setitem(MODELS, "own", Listing(f"{__name__}:OwnPassLearner", ("regression",)))
    table.loc[:299, "y"] = np.nan  # so that some blocks have no usable row
    own = fitted(table, "20KB", model="own")
    shared = fitted(table, "20KB", model="marginal")
    assert own.score_ == pytest.approx(shared.score_, rel=1e-12)
    assert_allclose(own.estimator_.coef_, shared.estimator_.coef_, rtol=1e-12)
