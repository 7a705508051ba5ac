"""The flags for unusual cells, under each encoding."""

import numpy as np

from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import Text
from nearline.tables.columns.tallies import tallied
from nearline.tables.prediction.flags import column_flags, flag_cells

KINDS = {"size": "number", "age": "number", "day": "date", "town": "text"}
TALLIES = tallied(
    {
        "size": np.array([1.0, 2.0, 3.0]),
        "age": np.array([20.0, np.nan, 40.0]),
        "day": np.array([-1.0, 10.0, 31.0]),
        "town": Text(np.array([0, 1, 1]), ["aue", "ulm"]),
    }
)
NEW = {
    "size": np.array([2.0, np.nan, 50.0, 2.0]),
    "age": np.array([30.0, np.nan, 30.0, 30.0]),
    "day": np.array([5.0, np.nan, 400.0, 5.0]),
    "town": Text(np.array([1, 1, 1, 0]), ["bonn", "ulm"]),
}
FAR = "far outside the training data"


def test_the_scaled_encoding_flags_every_number_that_it_fills_in():
    flags = list(column_flags(Encoding.of(TALLIES, with_references=True), NEW))
    expected = ["", "filled in: size, age, day", f"{FAR}: size, day", "unseen category: town"]
    assert flag_cells(flags, 4).tolist() == expected


def test_the_unscaled_encoding_flags_a_missing_number_and_says_which_effect_it_gets():
    flags = list(column_flags(Encoding.unscaled(TALLIES, KINDS), NEW))
    expected = ["", "missing: size, age, day", f"{FAR}: size, day", "unseen category: town"]
    assert flag_cells(flags, 4).tolist() == expected
    details = {flag.key: flag.detail for flag in flags}
    assert details["missing", "size"] == "given the average effect"
    assert details["missing", "age"] == "given the effect that it had in training"
    assert details[FAR, "size"] == "1 to 3"
    assert details[FAR, "day"] == "1969-12-31 to 1970-02-01"
    assert details["unseen category", "town"] == '"bonn"'
