"""What every model in the catalogue must do, for each of its tasks, in memory and streamed."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from markupsafe import escape
from numpy.testing import assert_allclose, assert_array_equal

import nearline
from nearline.runtime.errors import ModelFileError
from nearline.tables.access import evidence_of
from nearline.tables.models.bases import BASIS_KINDS
from nearline.tables.models.catalogue import BASES, MODELS, SETTINGS, model_choices
from nearline.tables.models.footprints import TableSize
from nearline.tables.models.learner import Learner
from nearline.tables.reading.budget import Budget
from tests.processes import python
from tests.tables.streaming.test_streaming import fitted, sales

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")

TARGETS = {"classification": "band", "regression": "price"}
MEMORY = {"held": None, "streamed": "60KB"}
ENTRIES = [(name, task) for name, listing in MODELS.items() for task in listing.tasks]
CASES = [
    (name, task, how)
    for name, task in ENTRIES
    for how in MEMORY
    if how == "held" or not MODELS[name].load().needs_all_rows
]
every_case = pytest.mark.parametrize(("name", "task", "how"), CASES)


@cache
def model_of(name, task, how):
    return fitted(sales(400), TARGETS[task], MEMORY[how], model=name)


def test_the_catalogue_loads_nothing_heavy():
    printed = python("""
        import sys
        import nearline.tables.models.catalogue
        print(sorted({"numpy", "pyarrow", "sklearn"} & set(sys.modules)))
    """)
    assert printed == "[]"


def test_every_setting_has_a_flag_and_every_flag_a_setting():
    owners = [*(listing.load() for listing in MODELS.values()), *BASIS_KINDS.values()]
    assert {setting for owner in owners for setting in owner.setting_names} == set(SETTINGS)
    assert tuple(BASIS_KINDS) == BASES


def test_the_manuals_name_every_model_and_setting():
    manual = (Path(__file__).parents[3] / "docs" / "command-line.md").read_text("utf-8")
    assert [name for name in MODELS if f"| `{name}` |" not in manual] == []
    assert [name for name in model_choices() if f'"{name}"' not in nearline.TableModel.__doc__] == []
    assert [name for name in SETTINGS if f"`{name}`" not in nearline.TableModel.__doc__] == []


@pytest.mark.parametrize(("name", "task"), ENTRIES)
def test_a_model_can_afford_a_small_table(name, task):
    learner = MODELS[name].load()(name, task, {})
    size = TableSize(rows=1000, width=5, classes=3 if learner.is_classifier else 0)
    assert isinstance(learner, Learner)
    assert learner.objection_to_time(size.rows, size.width) is None
    assert learner.footprint(size.width).fits_in_memory(size, Budget.of("1GB"))


@every_case
def test_a_model_learns(name, task, how):
    model = model_of(name, task, how)
    assert any("streamed" in note for note in model.notes_) == (how == "streamed")
    assert model.best_ == name
    assert model.score_ > 0.8
    assert model.evaluate(sales(300, seed=1))["score"] > 0.8


@every_case
def test_what_a_model_chooses_can_be_fixed(name, task, how):
    chosen = model_of(name, task, how)
    fixed = fitted(sales(400), TARGETS[task], MEMORY[how], model=name, settings=chosen.settings_)
    assert fixed.settings_ == chosen.settings_
    assert_array_equal(fixed.predict(sales(50, seed=1)), chosen.predict(sales(50, seed=1)))


@every_case
def test_an_answer_is_the_prediction_with_a_confidence(name, task, how):
    evidence = evidence_of(model_of(name, task, how))
    best = evidence.comparison.best
    X = best.encoding.matrix(evidence.rows.columns)
    answer = best.answer(X)
    assert_allclose(answer.values, best.predict(X), rtol=1e-12)
    assert answer.confidence.shape == (len(X),)
    assert np.isfinite(answer.confidence).all()
    assert answer.is_tied.shape == (len(X),)
    assert answer.is_tied.dtype == bool


@every_case
def test_the_outputs_are_those_that_a_model_declares(name, task, how):
    model = model_of(name, task, how)
    new = sales(50, seed=1)
    plain = model.predict_table(new).to_pandas()
    probabilities = plain.filter(like="probability_")
    if task == "classification":
        assert_allclose(probabilities.sum(axis=1), 1)
        assert_array_equal(model.predict_proba(new), probabilities)
        of_prediction = model.classes_ == plain[["prediction"]].to_numpy()
        assert_array_equal(probabilities.to_numpy()[of_prediction], probabilities.max(axis=1))
    else:
        assert probabilities.empty
    explained = model.predict_table(new, explain=True)
    assert set(explained.column_names) > set(plain.columns)
    assert model.predict_table(new[:0], explain=True).schema == explained.schema
    if task == "regression":
        limits = model.predict_table(new, interval=0.9).to_pandas()
        assert limits["prediction"].between(limits["lower"], limits["upper"], inclusive="neither").all()


@every_case
def test_a_model_survives_a_file_and_a_pickle(name, task, how):
    model = model_of(name, task, how)
    nearline.save(model, "model")
    new = sales(50, seed=1)
    expected = model.predict_table(new, explain=True, reject=0.2)
    for again in (nearline.load("model"), pickle.loads(pickle.dumps(model))):
        assert again.summary() == model.summary()
        assert again.predict_table(new, explain=True, reject=0.2).equals(expected)


@pytest.mark.parametrize(("name", "task"), ENTRIES)
def test_a_file_that_names_another_model_is_refused(name, task):
    settings, state = model_of(name, task, "held").__nearline_save__()
    for other, other_task in ENTRIES:
        if other_task == task and other != name:
            with pytest.raises(ModelFileError, match=f"the estimator is not that of {other}"):
                nearline.TableModel.__nearline_restore__(settings, state | {"best": other})


@pytest.mark.parametrize(("name", "task"), ENTRIES)
def test_a_model_has_a_report(name, task):
    nearline.write_report(model_of(name, task, "held"), "report.html")
    page = Path("report.html").read_text("utf-8")
    assert f"The best model is <strong>{escape(MODELS[name].load().title)}</strong>" in page
    assert "<figure>" in page
