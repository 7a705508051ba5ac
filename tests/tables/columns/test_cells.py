import numpy as np
import pytest

from nearline.runtime.errors import DataError
from tests.tables.reading.samples import cells_of


def test_a_bad_cell_is_found_far_down():
    with pytest.raises(DataError, match=r'row 60001 \(line 60002\): "3.7.5"'):
        cells_of("mass,kind\n" + "1,a\n" * 60_000 + "3.7.5,b\n2.7,b\n").numbers("mass")


def test_the_decimal_mark_comes_from_the_option_or_the_other_columns():
    assert cells_of("mass;kind\n1.250;a\n", decimal=",").numbers("mass") == [1250]
    assert cells_of("mass;x;kind\n1.250;0,5;a\n").numbers("mass") == [1250]
    assert cells_of("mass;x;kind\n1.250;0.5;a\n").numbers("mass") == [1.25]


def test_a_code_for_missing_matches_in_any_spelling():
    values = cells_of("mass,kind\n-200,a\n-200.0,a\nlost,a\n1,a\n", na=["-200", "Lost"]).numbers("mass")
    np.testing.assert_array_equal(values, [np.nan, np.nan, np.nan, 1])
