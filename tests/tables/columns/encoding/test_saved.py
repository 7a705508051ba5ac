"""The names under which an encoding is stored are part of the model file format."""

import json

import pytest

from nearline.runtime.errors import NearlineError
from nearline.tables.columns.encoding import Coded, Dated, Encoding, OneHot, Scaled, Unscaled

NUMBER = Unscaled(Scaled(1.0, 2.0, -3.0, 4.0), has_missing=True)
UNSCALED = Encoding({"size": NUMBER, "town": Coded(["", "aue"]), "day": Dated(NUMBER, ["weekday", "hour"])})


def test_the_stored_names_and_their_order():
    encoding = Encoding({"size": Scaled(1.0, 2.0, -3.0, 4.0), "town": OneHot(["aue"], reference="ulm")})
    saved = encoding.saved()
    assert list(saved["size"].items()) == [("mean", 1.0), ("deviation", 2.0), ("least", -3.0), ("most", 4.0)]
    assert list(saved["town"].items()) == [("categories", ["aue"]), ("reference", "ulm")]
    assert Encoding.restored(saved) == encoding


def test_the_stored_names_of_the_unscaled_encoding():
    number = {"mean": 1.0, "deviation": 2.0, "least": -3.0, "most": 4.0, "has_missing": True}
    saved = json.loads(json.dumps(UNSCALED.saved()))
    assert saved == {
        "size": {"encoder": "unscaled", **number},
        "town": {"encoder": "coded", "categories": ["", "aue"]},
        "day": {"encoder": "dated", **number, "parts": ["weekday", "hour"]},
    }
    restored = Encoding.restored(saved)
    assert restored == UNSCALED
    assert [type(feature) for feature in restored.features.values()] == [Unscaled, Coded, Dated]


@pytest.mark.parametrize(
    ("feature", "field", "value", "message"),
    [
        ("size", "encoder", "hashed", "an encoder must be one of"),
        ("size", "has_missing", "no", "has_missing must be True or False"),
        ("size", "least", float("nan"), "least must be a number"),
        ("town", "categories", [], "no list of categories"),
        ("town", "categories", "aue", "no list of categories"),
        ("town", "categories", ["aue", 3], "not named by text"),
        ("town", "categories", ["aue", "aue"], "a category twice"),
        ("day", "parts", ["minute"], "parts of a date"),
        ("day", "parts", ["hour", "hour"], "parts of a date"),
        ("day", "parts", "hour", "parts of a date"),
    ],
)
def test_a_damaged_record_is_refused(feature, field, value, message):
    saved = UNSCALED.saved()
    saved[feature][field] = value
    with pytest.raises(NearlineError, match=message):
        Encoding.restored(saved)
