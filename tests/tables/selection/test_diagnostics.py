"""A warning is given only where it is worth reading."""

import numpy as np
import pandas as pd
import pytest

import nearline

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def warnings_of(table, target="y", **arguments):
    return " | ".join(nearline.TableModel(target, **arguments).fit(table).warnings_)


def test_passengers_who_differ_only_in_name_are_not_repeats(data):
    table = pd.read_csv(data / "tables/titanic.csv")
    arguments = {"model": "fisher", "drop": ["Ticket"]}
    assert "repeated" not in warnings_of(table, "Survived", **arguments)
    assert "has 30 repeated rows" in warnings_of(
        pd.concat([table, table.dropna()[:30]]), "Survived", **arguments
    )


def test_replicates_that_happen_to_agree_are_not_repeats():
    random = np.random.default_rng(0)
    a, b = np.tile(random.random((2, 60)), 3)
    table = {"a": a, "b": b, "y": (3 * a + b + random.normal(size=180) / 5).round(1)}
    assert pd.DataFrame(table).duplicated().sum() > 5
    assert "repeated" not in warnings_of(table, model="linear")
    table["y"] = np.tile(table["y"][:60], 3)
    assert "has 120 repeated rows" in warnings_of(table, model="linear")


@pytest.mark.parametrize("slope", [0, 0.8])
def test_a_good_ranking_of_a_rare_class_says_something(slope):
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    model = nearline.TableModel("y", model="logistic").fit(
        {"x": x, "y": slope * x + random.logistic(size=3000) > 3.5}
    )
    assert model.score_ <= model.baseline_ + model.stderr_
    assert any("may say nothing" in warning for warning in model.warnings_) == (slope == 0)
