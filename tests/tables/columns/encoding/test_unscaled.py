"""The encoding for models that take missing values and codes."""

import pickle
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearline.tables.columns.encoding import Encoding, full_width
from nearline.tables.columns.features import Text
from nearline.tables.columns.tallies import FeatureNumbers, tallied

COLUMNS = {
    "size": np.array([1e300, np.nan, -2.5, 4.0]),
    "day": np.array([0.0, 10.0, np.nan, 20.0]),
    "town": Text(np.array([2, 0, 2, 1]), ["", "aue", "ulm"]),
    "clock": np.array([1.5, 2.0, 30.0, 4.5]),
}
KINDS = {"size": "number", "day": "date", "town": "text", "clock": "time"}
TALLIES = tallied(COLUMNS)
ENCODING = Encoding.unscaled(TALLIES, KINDS)


def test_numbers_stay_as_they_are_and_a_text_is_one_column_of_codes():
    matrix = ENCODING.matrix(COLUMNS)
    assert matrix.flags.c_contiguous
    assert_array_equal(
        matrix,
        [[1e300, 0, 3, 2, 1.5], [np.nan, 10, 6, 0, 2], [-2.5, np.nan, np.nan, 2, 30], [4, 20, 2, 1, 4.5]],
    )
    assert ENCODING.names() == ["size", "day", "day (weekday)", "town", "clock"]
    assert ENCODING.spans() == {
        "size": slice(0, 1),
        "day": slice(1, 3),
        "town": slice(3, 4),
        "clock": slice(4, 5),
    }
    assert ENCODING.categorical_columns() == [2, 3]
    assert ENCODING.labels()[3] == ["(missing)", "aue", "ulm"]
    assert full_width(TALLIES) == 6
    assert Encoding.of(TALLIES, with_references=False).categorical_columns() == []


def test_a_category_has_its_training_code_in_a_new_table_and_an_unseen_one_has_none():
    new = COLUMNS | {"town": Text(np.array([1, 0, 0, 1]), ["bonn", "ulm"])}
    assert_array_equal(ENCODING.matrix(new)[:, 3], [2, np.nan, np.nan, 2])


def test_values_are_decoded_as_the_user_would_write_them():
    assert_array_equal(ENCODING.decoded(0, [2.5, np.nan]), [2.5, np.nan])
    assert_array_equal(
        ENCODING.decoded(1, [-0.25, np.nan]), np.array(["1969-12-31T18", "NaT"], "datetime64[ms]")
    )
    assert ENCODING.decoded(2, [0, 6, np.nan]).tolist() == ["Monday", "Sunday", None]
    assert ENCODING.decoded(3, [2, 0, np.nan]).tolist() == ["ulm", "(missing)", "(other)"]


def test_the_usual_row_has_the_means_and_the_commonest_category():
    assert ENCODING.average(TALLIES) == pytest.approx([1e300 / 3, 10, 6, 2, 9.5])
    empty = tallied({"size": np.full(3, np.nan), "day": np.full(3, np.nan)})
    assert_array_equal(Encoding.unscaled(empty, KINDS).average(empty), [0, 0])


def test_both_encodings_describe_a_column_alike():
    for name, feature in Encoding.of(TALLIES, with_references=True).features.items():
        assert ENCODING.features[name].described() == feature.described()
        assert KINDS[name] in feature.kinds
        assert KINDS[name] in ENCODING.features[name].kinds


@pytest.mark.parametrize(
    ("count", "scaled", "unscaled"), [(100, [], []), (101, ["100"], []), (1001, ["100"], ["1,000"])]
)
def test_a_note_says_how_many_categories_each_encoding_keeps(count, scaled, unscaled):
    tallies = tallied({"town": Text(np.arange(count), [f"t{i}" for i in range(count)])})
    note = 'column "town": only the {} commonest categories are told apart'
    assert list(Encoding.of(tallies, with_references=True).notes(tallies)) == list(map(note.format, scaled))
    assert list(Encoding.unscaled(tallies, KINDS).notes(tallies)) == list(map(note.format, unscaled))


def test_the_rarest_categories_are_those_without_a_code():
    column = Text(np.r_[np.arange(1005), np.arange(5, 1005)], [f"t{i:04}" for i in range(1005)])
    codes = Encoding.unscaled(tallied({"town": column}), KINDS).matrix({"town": column})[:1005, 0]
    assert_array_equal(codes, np.r_[np.full(5, np.nan), np.arange(1000)])


def test_only_the_scaled_encoding_fills_numbers_in():
    assert Encoding.of(TALLIES, with_references=False).filled_in(TALLIES) == {"size": 1, "day": 1}
    assert ENCODING.filled_in(TALLIES) == {}


def test_gaps_and_fractions_in_any_block_reach_the_merged_tally():
    blocks = [np.array([1.0, np.nan]), np.array([-2.5, np.nan, np.nan]), np.array([-3.0])]
    tallies = [pickle.loads(pickle.dumps(FeatureNumbers.of(block))) for block in blocks]
    assert [tally.has_fractions for tally in tallies] == [False, True, False]
    merged = reduce(FeatureNumbers.merge, tallies)
    assert merged.has_fractions
    assert merged.missing == 3
    assert merged.mean == pytest.approx(-1.5)
