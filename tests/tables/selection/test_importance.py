"""A column's importance is the rise in squared error when it is shuffled, over that of guessing."""

import numpy as np
import pytest

import nearline

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


@pytest.mark.parametrize("width", [3, 300])
def test_that_of_a_slope_is_twice_its_share_of_the_variance(width):
    random = np.random.default_rng(0)
    columns = {f"c{j}": random.normal(size=4000) for j in range(width)}
    last = f"c{width - 1}"
    y = columns["c1"] + 2 * columns[last] + random.normal(size=4000)
    found = nearline.TableModel("y", model="linear").fit(columns | {"y": y}).importances_
    assert list(found)[:2] == [last, "c1"]
    assert [found.pop(last), found.pop("c1")] == pytest.approx([8 / 6, 2 / 6], rel=0.2)
    assert max(map(abs, found.values()), default=0) < 0.01


@pytest.mark.parametrize("name", ["knn", "fisher", "perceptron", "additive", "blend"])
def test_every_classifier_ranks_its_columns(name):
    random = np.random.default_rng(0)
    x, noise, idle = random.normal(size=(3, 500))
    town = random.choice(["Ulm", "Graz", "Bern"], 500)
    y = x / 2 + 2 * (town == "Ulm") + noise / 3 > 1
    model = nearline.TableModel("y", model=name).fit({"idle": idle, "x": x, "town": town, "y": y})
    assert list(model.summary()["importances"]) == ["town", "x", "idle"]


def test_a_column_that_is_only_memorised_has_none():
    x, y = np.random.default_rng(0).normal(size=(2, 2000))
    model = nearline.TableModel("y", model="knn", settings={"n_neighbors": 1}).fit({"x": x, "y": y})
    assert abs(model.importances_["x"]) < 0.15  # on the training rows it would be 2
