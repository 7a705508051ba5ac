"""Weighted distances are right for weights of any size, whatever the storage and the algorithm."""

import math
from decimal import Context, Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from nearline import NearestNeighbors, NearlineWarning
from tests import reference

LEAST = 5e-324
DIGITS = Context(prec=30, Emin=-(10**15), Emax=10**15)
# Rounding 1/p costs up to |ln distance| ≤ 745 half-units in the last place. A subnormal result has only whole steps.
TOLERANCE = {"rtol": 2e-13, "atol": 4 * LEAST}
out_of_range = pytest.mark.filterwarnings("ignore:some distances (exceed the range|are too small)")


def exact_minkowski(row, query, p, w):
    with localcontext(DIGITS):
        pairs = [(+Decimal(wj), abs(Decimal(x) - Decimal(q))) for wj, x, q in zip(w, row, query, strict=True)]
        if p == math.inf:
            return float(max(gap for weight, gap in pairs if weight))
        return float(sum(weight * gap ** Decimal(p) for weight, gap in pairs) ** (1 / Decimal(p)))


def exact_mahalanobis(row, query, VI):
    d = [Fraction(x) - Fraction(q) for x, q in zip(row, query, strict=True)]
    square = sum(d[i] * Fraction(VI[i, j]) * d[j] for i, j in np.ndindex(VI.shape))
    with localcontext(DIGITS):
        return float((Decimal(square.numerator) / square.denominator).sqrt())


def check_every_search(X, queries, exact, **metric):
    """Check that every way to search gives the k smallest of one table of distances, which is right."""
    every_pair = NearestNeighbors(**metric).fit(sparse.csr_array(X))
    distances, rows = every_pair.kneighbors(queries, len(X))
    expected = [[exact(X[row], query) for row in own] for query, own in zip(queries, rows, strict=True)]
    np.testing.assert_allclose(distances, expected, **TOLERANCE)
    radius = distances[0, len(X) // 3]
    for algorithm in ("kd_tree", "brute"):
        model = NearestNeighbors(algorithm=algorithm, **metric).fit(X)
        for k in (1, min(4, len(X))):
            reference.assert_same(model.kneighbors(queries, k), (distances[:, :k], rows[:, :k]))
        _, found = model.radius_neighbors(queries, radius, sort_results=True)
        for own, own_distances, own_rows in zip(found, distances, rows, strict=True):
            np.testing.assert_array_equal(own, own_rows[own_distances <= radius])


def check_minkowski(X, queries, p, w):
    def exact(row, query):
        return exact_minkowski(row, query, p, w)

    check_every_search(
        np.array(X, float), np.array(queries, float), exact, p=None, metric_params={"p": p, "w": w}
    )


def draw(rng, scales):
    """Rows and queries with these scales for their columns, and with many differences of 0."""
    values = rng.uniform(-1, 1, (22, len(scales))) * scales * (rng.random((22, len(scales))) < 0.7)
    return values[:20], values[19:]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_huge_weight_counts_although_its_power_underflows(form):
    X = form([[0, 0.002], [0, 0.003], [2e-7, 0.001]])
    distances, rows = NearestNeighbors(p=50, metric_params={"w": [1e300, 1]}).fit(X).kneighbors([[0, 0]], 3)
    assert rows.tolist() == [[0, 1, 2]]
    np.testing.assert_allclose(distances, [[0.002, 0.003, 0.2]], rtol=1e-14)


@out_of_range
@pytest.mark.parametrize("p", [0.03, 0.5, 0.99, 1, 1.01, 2, 3, 50, 2000, math.inf])
def test_weights_and_rows_of_any_size(p):
    rng = np.random.default_rng(0)
    for w in (
        [1e300, 1, 0],
        [1.7e308] * 3,
        [LEAST, 7 * LEAST, 1e-320],
        [1e-160, 1e160, 1],
        [1e-20, 0.5, 1e20],
    ):
        with np.errstate(all="ignore"):
            balancing = np.clip(np.array(w) ** (-1 / p), 1e-320, 1.7e308)  # every column then matters
        for scales in (balancing, balancing * 1e-9, [1e-320] * 3, [1.7e308] * 3):
            check_minkowski(*draw(rng, np.array(scales)), p, w)


@pytest.mark.parametrize(("p", "weight"), [(0.5, 2.8e-162), (1.001, LEAST)])
def test_a_scale_that_is_rounded_up_to_a_subnormal_number_hides_no_row(p, weight):
    distance = exact_minkowski([1e300], [0], p, [weight])
    X = [[0, distance * (1.01 + i / 1000)] for i in range(30)] + [[1e300, 0]]
    check_minkowski(X, [[0, 0]], p, [weight, 1])


@pytest.mark.parametrize("p", [0.5, 1, 2, 3])
@pytest.mark.parametrize("w", [[2, 0.3, 7], [1, 1e-200, 1e40]])
def test_a_sum_in_range_has_the_bits_of_the_plain_formula(p, w):
    X = np.random.default_rng(1).normal(size=(20, 3))
    expected = []
    for row in np.abs(X).tolist():
        total = 0.0
        for weight, gap in zip(w, row, strict=True):
            total += weight * (gap * gap if p == 2 else gap**p)
        expected.append(math.sqrt(total) if p == 2 else total ** (1 / p))
    distances, _ = NearestNeighbors(p=p, metric_params={"w": w}).fit(X).kneighbors([[0, 0, 0]], 20)
    assert distances[0].tolist() == sorted(expected)


@out_of_range
@pytest.mark.parametrize("V", [[1e-308, 1, 1e308], [1.7e308] * 3, [1e-305] * 3])
def test_variances_of_any_size(V):
    def exact(row, query):
        return exact_minkowski(row, query, 2, [1 / Decimal(variance) for variance in V])

    rng = np.random.default_rng(2)
    for size in (1e-160, 1e-8, 1, 1e154):
        check_every_search(*draw(rng, np.sqrt(V) * size), exact, metric="seuclidean", metric_params={"V": V})


@out_of_range
@pytest.mark.parametrize(
    "units", [[1, 1, 1], [1.3e154] * 3, [1e-161] * 3, [1e150, 1, 1e-160], [1e-100, 0, 1]], ids=str
)
def test_an_inverse_covariance_of_any_size(units):
    VI = np.array([[1, 0.4, -0.2], [0.4, 1, 0.1], [-0.2, 0.1, 1]]) * np.outer(units, units)

    def exact(row, query):
        return exact_mahalanobis(row, query, VI)

    rng = np.random.default_rng(3)
    for size in (1e-315, 1e-200, 1e-140, 1, 1e140, 1e200, 1e306):
        scales = np.array([min(size / unit, 1e307) if unit else 1e300 for unit in units])
        check_every_search(*draw(rng, scales), exact, metric="mahalanobis", metric_params={"VI": VI})


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_difference_that_overflows_can_have_a_finite_distance(form):
    for metric, given in [("minkowski", {"w": [2.0**-20]}), ("seuclidean", {"V": [2.0**20]})]:
        model = NearestNeighbors(metric=metric, metric_params=given).fit(form([[2.0**1023]]))
        assert model.kneighbors([[-(2.0**1023)]], 1)[0].item() == 2.0**1014


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("p", "w", "cause"),
    [
        (0.5, [1e-200, 1e-200], "too small for float64"),
        (1, [LEAST, 0], "too small for float64"),
        (0.5, [1e200, 1], "exceed the range"),
        (1, [1.7e308, 1.7e308], "exceed the range"),
    ],
)
def test_distances_that_tie_beyond_the_range_are_reported(form, p, w, cause):
    model = NearestNeighbors(p=p, metric_params={"w": w}).fit(form([[0.3, 3], [0.2, 2]]))
    with pytest.warns(NearlineWarning, match=cause):
        model.kneighbors([[0, 0]], 1)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_true_zero_is_not_reported(form):
    model = NearestNeighbors(metric_params={"w": [1e-300, 0]}).fit(form([[1.0, 3], [1, 2], [2, 2]]))
    assert model.kneighbors([[1, 0]], 2)[0].tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("metric", "V"), [("seuclidean", [1, 1e-310]), ("mahalanobis", np.diag([1, 1e-310]))]
)
def test_a_variance_whose_inverse_overflows_is_refused(metric, V):
    with pytest.raises(ValueError, match=r"V is so small.*overflows"):
        NearestNeighbors(metric=metric, metric_params={"V": V}).fit(np.eye(2))
