"""Intervals cover, widen where the errors do, and keep to the target's range."""

import numpy as np
import pytest

import nearline
from nearline.tables.scoring.calibration import Calibration

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def test_the_stored_names_and_their_order():
    saved = Calibration(errors=np.array([1.0, -2.0]), confidences=np.array([0.7, 0.3])).thinned().saved()
    assert list(saved) == ["errors", "confidences", "scale", "are_independent", "bounds"]
    restored = Calibration.restored(saved, width=1)
    assert restored.errors.tolist() == [-2, 1]
    assert restored.confidences.tolist() == [0.3, 0.7]


def limits(model, table, level=0.9):
    found = model.predict_table(table, interval=level)
    return found["lower"].to_numpy(), found["upper"].to_numpy()


def is_covered(model, table):
    lower, upper = limits(model, table)
    return (lower <= table["y"]) & (table["y"] <= upper)


NOISES = {
    "even": lambda random, x, town: random.normal(size=len(x)),
    "growing": lambda random, x, town: random.normal(size=len(x)) * (0.2 + 3 * x),
    "by category": lambda random, x, town: random.normal(size=len(x)) * np.where(town == "Ulm", 4, 0.5),
    "skewed": lambda random, x, town: random.exponential(size=len(x)),
}


def drawn(random, rows, noise):
    x = random.random(rows)
    town = random.choice(["Ulm", "Graz"], rows)
    return {"x": x, "town": town, "y": 4 * x - 2 + NOISES[noise](random, x, town)}


@pytest.mark.parametrize("model", ["linear", "knn", "additive"])
@pytest.mark.parametrize("noise", NOISES)
def test_intervals_cover_everywhere(model, noise):
    random = np.random.default_rng(0)
    fitted = nearline.TableModel("y", model=model).fit(drawn(random, 2000, noise))
    new = drawn(random, 8000, noise)
    covered = is_covered(fitted, new)
    assert covered.mean() == pytest.approx(0.9, abs=0.035)
    for part in (new["x"] < 0.25, new["x"] > 0.75, new["town"] == "Ulm", new["town"] == "Graz"):
        assert covered[part].mean() == pytest.approx(0.9, abs=0.06)


def test_intervals_cover_on_small_tables_on_average():
    random = np.random.default_rng(0)
    shares = []
    for _ in range(40):
        fitted = nearline.TableModel("y", model="linear").fit(drawn(random, 150, "growing"))
        shares.append(is_covered(fitted, drawn(random, 500, "growing")).mean())
    assert np.mean(shares) == pytest.approx(0.9, abs=0.02)


def test_intervals_cover_new_groups():
    def people(random, count):
        person = np.repeat(np.arange(count), 15)
        trait, level = random.normal(size=(2, count))[:, person]
        x = trait + 0.02 * random.normal(size=len(person))
        return {"person": person, "x": x, "y": trait + level + 0.1 * random.normal(size=len(person))}

    random = np.random.default_rng(0)
    shares = []
    for _ in range(8):
        fitted = nearline.TableModel("y", model="knn", group="person").fit(people(random, 60))
        shares.append(is_covered(fitted, people(random, 300)).mean())
    assert np.mean(shares) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("squash", "least", "most"),
    [
        (np.abs, 0, np.inf),
        (lambda y: 100 / (1 + np.exp(-2 * y)), 0, 100),
        (lambda y: np.minimum(y, 1.5), -np.inf, 1.5),
    ],
    ids=["never negative", "a percentage", "capped"],
)
def test_limits_keep_to_the_range_of_the_target(squash, least, most):
    table = drawn(np.random.default_rng(0), 500, "even")
    table["y"] = squash(table["y"])
    lower, upper = limits(nearline.TableModel("y", model="linear").fit(table), table, 0.99)
    assert lower.min() >= least
    assert upper.max() <= most
    assert lower.min() == least or upper.max() == most


def test_a_target_that_merely_ends_below_100_is_no_percentage():
    x, noise = np.random.default_rng(0).normal(size=(2, 120))
    table = {"x": x, "y": 70 + 10 * x + 2 * noise}
    assert 90 < table["y"].max() < 100
    assert limits(nearline.TableModel("y", model="linear").fit(table), {"x": [3.0]})[1] > 102


@pytest.mark.parametrize("model", ["linear", "gaussian", "additive"])
def test_no_limit_for_a_charge_is_negative(data, model):
    path = data / "tables/insurance.csv"
    lower, upper = limits(nearline.TableModel("charges", model=model).fit(path), path)
    assert lower.min() >= 0
    assert (lower < upper).all()
