"""`--model knn --metric learned`."""

import numpy as np
import pandas as pd
import pytest

import nearline as nl
from nearline.tables.models.catalogue import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def table(rows, task, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 10)), columns=list("abcdefghij"))
    product = frame.a * frame.b
    return frame.assign(y=product if task == "regression" else np.where(product > 0, "even", "odd"))


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_learned_metric_sees_past_noise_and_survives_a_file(task):
    plain = nl.TableModel("y", model="knn").fit(table(600, task))
    learned = nl.TableModel("y", model="knn", settings={"metric": "learned"}).fit(table(600, task))
    assert "metric" not in plain.settings_
    assert learned.settings_["metric"] == "learned"
    assert learned.score_ > max(0.85, plain.score_ + 0.1)
    nl.save(learned, "model")
    new = table(30, task, seed=1)
    assert nl.load("model").predict_table(new, explain=True).equals(learned.predict_table(new, explain=True))


def test_the_explanation_names_rows_that_are_near_in_the_columns_that_matter():
    train = table(600, "regression")
    model = nl.TableModel("y", model="knn", settings={"metric": "learned", "n_neighbors": 1}).fit(train)
    new = table(30, "regression", seed=1)
    found = model.predict_table(new, explain=True).to_pandas()
    nearest = train.iloc[found.neighbors.astype(int) - 1]
    np.testing.assert_array_equal(nearest.y, found.prediction)
    gaps = np.abs(nearest.to_numpy() - new.to_numpy()).mean(axis=0)
    assert gaps[:2].max() < gaps[2:-1].min() / 3


def test_a_comparison_leaves_out_a_search_that_is_too_long():
    learner = MODELS["knn"].load_for_auto()("knn", "regression", {})
    assert "too long to search" in learner.objection_to_time(500_000, 21)
    assert learner.objection_to_time(500_000, 2) is None
    assert learner.objection_to_time(50_000, 21) is None
