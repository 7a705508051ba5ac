"""The files of every earlier release still open, and answer as they did."""

import json

import pytest

import nearline as nl
from nearline.store.migrations import FORMAT_VERSION
from nearline.store.values import MODELS
from tests.store.specimens import RELEASED, answers


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.nearline")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_released_file_opens_answers_as_it_did_and_can_be_saved_again(path):
    expected = json.loads((path.parent / "answers.json").read_text())[path.stem]
    model = nl.load(path)
    nl.save(model, "again")
    for found in (answers(model), answers(nl.load("again"))):
        for name, values in expected.items():
            assert found[name] == [
                pytest.approx(v, rel=1e-9, abs=1e-12) if isinstance(v, float) else v for v in values
            ], name


def test_every_class_has_a_released_file_in_the_present_format():
    paths = (RELEASED / str(FORMAT_VERSION)).glob("*.nearline")
    assert {type(nl.load(path)).__name__ for path in paths} == MODELS | {"cKDTree", "BallTree"}
