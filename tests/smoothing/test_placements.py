"""Columns become coordinates that keep their order, whatever their units, gaps and outliers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from nearline.smoothing.placements import by_effect, by_identity, by_order, by_presence

VALUES = np.sort(np.random.default_rng(0).lognormal(size=1000))


def placed(values):
    return by_order(0, values).standardised(values).of_values(values)[:, 0]


def test_numbers_keep_their_order_and_are_standardised():
    found = placed(VALUES)
    assert (np.diff(found[5:-5]) > 0).all()
    assert found.mean() == pytest.approx(0, abs=1e-12)
    assert found.std() == pytest.approx(1)


@pytest.mark.parametrize("unit", [1e-300, 1e306])
def test_units_do_not_matter(unit):
    assert_allclose(placed((VALUES - 9) * unit), placed(VALUES), atol=1e-9)


def test_an_outlier_counts_as_the_end_and_a_missing_number_as_the_median():
    found = by_order(0, VALUES).of_values(np.array([1e308, VALUES[-1], np.nan, np.median(VALUES)]))[:, 0]
    assert found[0] == found[1]
    assert found[2] == pytest.approx(found[3], abs=0.01)


def test_a_rare_value_is_told_apart_and_a_constant_has_no_place():
    assert np.ptp(placed(np.append(np.zeros(999), 1))) > 1
    assert by_order(0, np.ones(9)).standardised(np.ones(9)) is None


def test_missing_numbers_get_a_coordinate_if_there_are_enough():
    values = np.array([-3, np.nan, 8])
    assert by_presence(0, values).of_values(values).tolist() == [[0], [1], [0]]
    assert by_presence(0, np.append(VALUES, np.nan)) is None


def test_a_few_categories_are_equally_far_apart_and_a_new_one_is_between_them():
    found = by_identity(0, np.array([7.0, 2, 2, 90])).of_values(np.array([2, 7, 90, 50, np.nan]))
    assert_allclose(pdist(found[:3]), np.sqrt(2))
    assert not found[3:].any()


def test_an_effect_is_interpolated():
    placement = by_effect(0, np.array([0.0, 1, 3]), np.array([[5.0], [1], [5], [9]]), is_categorical=False)
    assert placement.of_values(np.array([-1, 0.5, 2.5, np.nan]))[:, 0].tolist() == [5, 3, 4, 9]
