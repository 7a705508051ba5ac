"""An additive model's terms are told in the table's own words."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearline
from nearline.runtime.errors import ArgumentError
from tests.tables.models.test_contract import model_of
from tests.tables.prediction.test_predictions import shop

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def test_effects_have_the_tables_names_and_units():
    model = model_of("additive", "regression", "held")
    effects = {effect.name: effect for effect in model.effects()}
    assert list(effects)[:3] == ["size", "age", "town"]
    assert effects["size"].unit == "price"
    town = dict(zip(effects["town"].grid[0], effects["town"].values, strict=True))
    assert town["bern"] - town["ulm"] == pytest.approx(9, abs=1.5)
    assert model.summary()["term_importances"] == {
        name: effect.importance for name, effect in effects.items()
    }
    wide, narrow = (model.effects(level)[0] for level in (0.9545, 0.6827))
    assert_allclose(wide.upper - wide.values, 2 * (narrow.upper - narrow.values), rtol=1e-3)


def test_effects_name_the_classes():
    assert model_of("logistic", "classification", "held").effects()[0].unit == "log-odds of dear"
    model = nearline.TableModel("band", model="logistic", drop=["price"]).fit(shop(200, 0))
    size = model.effects()[0]
    assert size.classes[np.argmax(size.values[-1])] == "high"


def test_a_model_without_effects_says_so():
    model = model_of("linear", "regression", "held")
    assert model.summary()["term_importances"] == {}
    with pytest.raises(ArgumentError, match='linear, has no effects; fit one with model="additive"'):
        model.effects()


def test_inspect_lists_the_terms(run):
    nearline.save(model_of("additive", "regression", "held"), "model")
    lines = run("inspect", "model")[0].partition("importance\n")[2].splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["size", "age", "town"]


@pytest.mark.parametrize(("name", "fills_in"), [("linear", True), ("additive", False)])
def test_the_notes_on_columns_are_true_of_the_model(name, fills_in):
    assert any("filled in" in note for note in model_of(name, "regression", "held").notes_) == fills_in
    rows = np.arange(600)
    table = {"town": [f"t{row % 120}" for row in rows], "y": np.sin(rows % 120) + rows % 7 / 70}
    notes = nearline.TableModel("y", model=name).fit(table).notes_
    assert notes == ['column "town": only the 100 commonest categories are told apart'][:fills_in]
