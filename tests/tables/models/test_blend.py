"""`--model blend`: the additive model, and what the neighbours add to it."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearline as nl
from nearline.estimators import blend
from nearline.estimators.blend import BlendClassifier, BlendRegressor
from nearline.runtime.errors import ModelFileError, NearlineError

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")

TARGETS = {
    "numbers": lambda signal: signal,
    "counts": lambda signal: np.floor(20 * np.exp(signal)),
    "two classes": lambda signal: np.where(signal > 0.5, "high", "low"),
    "three classes": lambda signal: np.array(["low", "middle", "high"])[np.digitize(signal, [-0.7, 0.7])],
}


def table(kind, rows=600, seed=0):
    """Three columns act together, which no pair shows. One more acts alone and has gaps, and the last is noise."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-1, 1, (rows, 4)), columns=["a", "b", "alone", "noise"])
    frame["town"] = random.choice(["Ulm", "Graz"], rows)
    signal = 3 * frame.a * frame.b * np.where(frame.town == "Ulm", 1, -1) + 1.5 * frame.alone
    frame.loc[::50, "alone"] = np.nan
    return frame.assign(y=TARGETS[kind](signal + random.normal(0, 0.1, rows)))


@cache
def model_of(kind, name="blend"):
    return nl.TableModel("y", model=name).fit(table(kind))


def error(model, new):
    if model.classes_ is None:
        return np.sqrt(np.mean((model.predict(new) - new.y) ** 2))
    return np.sqrt(np.mean((model.predict_proba(new) - (new.y.to_numpy()[:, None] == model.classes_)) ** 2))


def fitted_blend(X, y, groups=None, **arguments):
    is_classifier = y.dtype.kind == "i"
    additive = (nl.AdditiveClassifier if is_classifier else nl.AdditiveRegressor)(**arguments).fit(X, y)
    groups = np.arange(len(y)) if groups is None else groups
    return (BlendClassifier if is_classifier else BlendRegressor)().fit(X, y, groups, additive)


def twisted(rows, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, 3))
    return X, X.prod(axis=1)


@pytest.mark.parametrize("kind", TARGETS)
def test_the_neighbours_find_what_no_pair_shows(kind):
    new = table(kind, seed=1)
    assert error(model_of(kind), new) < 0.8 * error(model_of(kind, "additive"), new)


def test_columns_without_any_effect_of_their_own_are_found_beside_strong_ones():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (2000, 12))
    signal = 5 * X[:, :3].prod(axis=1) + 2 * X[:, 3] + np.sin(3 * X[:, 4:8]).sum(axis=1)
    model = fitted_blend(X[:1000], signal[:1000] + random.normal(0, 0.5, 1000))
    additive_error = np.std(model.additive_.predict(X[1000:]) - signal[1000:])
    assert np.std(model.predict(X[1000:]) - signal[1000:]) < additive_error / 2


@pytest.mark.parametrize("kind", TARGETS)
def test_an_explanation_adds_up(kind):
    model = model_of(kind)
    found = model.predict_table(table(kind, 80, seed=1), explain=True).to_pandas()
    total = found.base + found.filter(like="contribution_").sum(axis=1) + found.correction
    if model.classes_ is None:
        assert_allclose(total, found.prediction, atol=1e-9)
    else:
        second, first = np.sort(found.filter(like="probability_").to_numpy(), axis=1)[:, -2:].T
        assert_allclose(total, np.log(first / second), atol=1e-9)
    assert found.correction.abs().median() > 0.1


def test_counts_are_corrected_on_the_scale_of_their_logarithm():
    model = model_of("counts")
    assert model.estimator_.additive_.link_ == "log"
    assert model.predict(table("counts", seed=1)).min() > 0


def test_the_contributions_are_those_of_the_additive_model():
    new = table("numbers", 20, seed=1)
    additive = model_of("numbers", "additive").predict_table(new, explain=True).to_pandas()
    blended = model_of("numbers").predict_table(new, explain=True).to_pandas()
    assert blended.filter(regex="base|contribution_").equals(additive.filter(regex="base|contribution_"))


def test_a_training_row_is_its_own_nearest_and_weightiest_neighbour():
    found = model_of("numbers").predict_table(table("numbers")[:40], explain=True).to_pandas()
    neighbors = np.array([text.split() for text in found.neighbors], int)
    weights = np.array([text.split() for text in found.neighbor_weights], float)
    assert_array_equal(neighbors[:, 0], np.arange(1, 41))
    assert weights.shape == neighbors.shape
    assert not weights.argmax(axis=1).any()


@pytest.mark.parametrize("are_classes", [False, True])
@pytest.mark.parametrize("rows", [100, 1500])
def test_noise_gives_no_correction(rows, are_classes):
    for seed in range(3):
        random = np.random.default_rng(seed)
        X = random.normal(size=(rows, 8))
        y = random.integers(2, size=rows) if are_classes else random.normal(size=rows)
        assert fitted_blend(X, y).correction_ is None


def test_without_a_correction_the_blend_is_the_additive_model():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=300), "b": random.normal(size=300)})
    frame["y"] = frame.a + random.normal(size=300)
    nl.save(nl.TableModel("y", model="blend").fit(frame), "model")
    found = nl.load("model").predict_table(frame, explain=True).to_pandas()
    assert_array_equal(found.prediction, nl.TableModel("y", model="additive").fit(frame).predict(frame))
    assert not found.correction.any()
    assert set(found.neighbors) == {""}


def test_rows_of_one_group_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    groups = random.permutation(np.repeat(np.arange(200), 5))
    X = random.normal(size=(200, 4))[groups] + random.normal(0, 0.01, (1000, 4))
    y = random.normal(size=200)[groups]
    assert fitted_blend(X, y, straight=True).correction_ is not None
    assert fitted_blend(X, y, groups, straight=True).correction_ is None


def test_a_balanced_blend_treats_the_classes_as_equally_common():
    X, product = twisted(3000)
    y = (product + np.random.default_rng(1).normal(0, 0.1, len(X)) > 0.2).astype(int)
    model = fitted_blend(X[:2000], y[:2000], balanced=True)
    assert model.correction_ is not None
    recalls = [np.mean(model.predict(X[2000:][y[2000:] == own]) == own) for own in (0, 1)]
    assert min(recalls) > 0.65


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_do_not_matter(unit):
    X, y = twisted(400)
    new, expected = twisted(200, seed=1)
    found = fitted_blend(X * unit, y * unit).predict(new * unit) / unit
    assert np.std(found - expected) < 0.25 * np.std(expected)


def test_a_row_is_predicted_alike_alone_and_among_others():
    model = fitted_blend(*twisted(400))
    new, _ = twisted(700, seed=1)
    new[5] = [np.nan, 1e300, -1e300]
    together = model.predict(new)
    assert np.isfinite(together).all()
    assert_array_equal([model.predict(new[[row]])[0] for row in (0, 5, 699)], together[[0, 5, 699]])


def test_of_many_rows_the_first_are_the_neighbours(monkeypatch):
    monkeypatch.setattr(blend, "_MOST_KEPT_ROWS", 400)
    model = fitted_blend(*twisted(1000))
    new, expected = twisted(200, seed=1)
    assert model.scores(new).corrected.neighbors.max() < 400
    assert np.std(model.predict(new) - expected) < 0.25 * np.std(expected)


def with_placement(**changes):
    return lambda fields: {"placements": [fields["placements"][0] | changes, *fields["placements"][1:]]}


@pytest.mark.parametrize(
    "damage",
    [
        lambda fields: {"points": fields["points"][:, 1:]},
        lambda fields: {"points": fields["points"] * np.nan},
        lambda fields: {name: fields[name][:0] for name in ("points", "values", "nuggets")},
        lambda fields: {"values": fields["values"][1:]},
        lambda fields: {"values": np.tile(fields["values"], 2)},
        lambda fields: {"nuggets": fields["nuggets"] * 0},
        lambda fields: {"centre": np.array([np.inf])},
        lambda fields: {"placements": fields["placements"][1:]},
        lambda fields: {"smoothness": 2.0},
        lambda fields: {"unit": 0.0},
        lambda fields: {"local_share": np.nan},
        with_placement(column=99),
        with_placement(column=-1),
        with_placement(keys=np.zeros(1)),
        with_placement(keys=np.zeros(2), places=np.zeros((3, 1))),
        with_placement(keys=np.zeros(0), places=np.zeros((1, 1))),
    ],
)
def test_a_damaged_correction_is_refused(damage):
    settings, state = model_of("numbers").estimator_.__nearline_save__()
    fields = state["correction"]
    BlendRegressor.__nearline_restore__(settings, state)
    with pytest.raises(NearlineError):
        BlendRegressor.__nearline_restore__(settings, state | {"correction": fields | damage(fields)})


def test_a_blend_with_the_additive_model_of_another_task_is_refused():
    settings, state = model_of("numbers").estimator_.__nearline_save__()
    with pytest.raises(ModelFileError, match="additive model does not fit"):
        BlendClassifier.__nearline_restore__(settings, state)
