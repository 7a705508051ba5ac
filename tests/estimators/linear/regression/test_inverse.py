"""Reading x off a calibration curve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import nearline as nl

STANDARDS = np.repeat(np.linspace(1, 10, 6), 2)
NOISE = np.random.default_rng(0).normal(size=len(STANDARDS))


def line(y):
    return nl.LinearRegression().fit(STANDARDS[:, None], y)


@pytest.mark.parametrize("slope", [2, -2])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_line_has_fiellers_interval(slope, offset):
    model = nl.LinearRegression().fit(STANDARDS[:, None] + offset, 3 + slope * STANDARDS + NOISE)
    fit = stats.linregress(STANDARDS, 3 + slope * STANDARDS + NOISE)
    reading = 3 + slope * 7.3
    gap = reading - fit.intercept - fit.slope * STANDARDS.mean()
    allowed = (stats.t.ppf(0.95, 10) * model.summary().residual_std) ** 2
    spread = len(STANDARDS) * STANDARDS.var()
    ends = np.roots(
        [fit.slope**2 - allowed / spread, -2 * fit.slope * gap, gap**2 - allowed * (1 / 3 + 1 / 12)]
    )
    found = np.array(model.predict_inverse(reading, 0.9, replicates=3)) - offset - STANDARDS.mean()
    assert_allclose(found, [gap / fit.slope, *np.sort(ends)], atol=1e-8)


def test_the_limits_are_where_the_prediction_interval_meets_the_reading():
    weights = 1 / STANDARDS
    model = nl.BasisRegression().fit(STANDARDS, STANDARDS + 0.1 * STANDARDS**2 + NOISE / 9, weights)
    readings = np.array([3.0, 9, 17])
    x, lower, upper = model.predict_inverse(readings, sample_weight=[0.4, 0.2, 0.1])
    assert_allclose(model.predict(x), readings)
    assert_allclose(model.predict_interval(lower, sample_weight=[0.4, 0.2, 0.1])[:, 1], readings)
    assert_allclose(model.predict_interval(upper, sample_weight=[0.4, 0.2, 0.1])[:, 0], readings)
    with pytest.warns(nl.NearlineWarning, match="weight 1"):
        model.predict_inverse(9)


def test_a_row_of_readings_counts_as_replicates():
    model = line(2 * STANDARDS + NOISE)
    assert_allclose(
        model.predict_inverse([[9, 10, 14], [5, 6, 7]]), model.predict_inverse([11, 6], replicates=3)
    )


@pytest.mark.parametrize(("degree", "replicates", "is_weighted"), [(1, 1, False), (2, 3, True)])
def test_intervals_cover(degree, replicates, is_weighted):
    random = np.random.default_rng(degree)
    trials = 300

    def deviation(x):
        return 0.05 * x if is_weighted else np.full(np.shape(x), 0.4)

    def measured(x):
        return 1 + 2 * x + 0.1 * (degree - 1) * x**2 + deviation(x) * random.normal(size=np.shape(x))

    covered = 0
    for _ in range(trials):
        model = nl.BasisRegression(nl.PolynomialBasis(degree))
        model.fit(STANDARDS, measured(STANDARDS), deviation(STANDARDS) ** -2)
        truth = random.uniform(2.5, 8.5, 10)
        readings = measured(np.tile(truth[:, None], replicates))
        _, lower, upper = model.predict_inverse(readings, 0.9, sample_weight=deviation(truth) ** -2)
        covered += np.mean((lower <= truth) & (truth <= upper))
    assert abs(covered / trials - 0.9) < 0.02


def test_a_curve_that_turns_is_refused():
    model = nl.BasisRegression().fit(STANDARDS, (STANDARDS - 4) ** 2 + NOISE / 1000)
    with pytest.raises(nl.NearlineError, match=r"not monotonic between 1 and 10: it turns near (4|3\.99)"):
        model.predict_inverse(30)


def test_a_turn_beyond_the_standards_only_limits_the_readings():
    model = nl.BasisRegression().fit(STANDARDS, 144 - (STANDARDS - 12) ** 2 + NOISE / 1000)
    nl.save(model, "model")
    assert_allclose(nl.load("model").predict_inverse(95).x, 5, 1e-3)
    with pytest.warns(nl.NearlineWarning, match="outside the range of the standards, 1 to 10, for 1 reading"):
        assert_allclose(model.predict_inverse([95, 143]).x, [5, 11], 1e-3)
    with pytest.raises(nl.NearlineError, match="does not reach the reading 150"):
        model.predict_inverse(150)


def test_a_slope_that_may_be_zero_bounds_nothing():
    model = line(NOISE)
    with pytest.warns(nl.NearlineWarning, match="too flat or too uncertain"):
        assert model.predict_inverse(NOISE.mean())[1:] == (-np.inf, np.inf)


def test_an_exact_curve_through_the_origin():
    model = nl.BasisRegression(fit_intercept=False).fit(STANDARDS, STANDARDS**2)
    assert_allclose(model.predict_inverse([4, 49]), [[2, 7]] * 3)


@pytest.mark.parametrize(
    ("model", "arguments", "cause"),
    [
        (lambda: line(STANDARDS + NOISE), {"y": np.nan}, "NaN"),
        (lambda: line(STANDARDS + NOISE), {"y": []}, "must hold a reading"),
        (lambda: line(STANDARDS + NOISE), {"y": 3, "replicates": 0}, "replicates must be at least 1"),
        (lambda: line(np.ones(12)), {"y": 1}, "flat"),
        (lambda: nl.LinearRegression().fit([[0], [1]], [0, 1]), {"y": 1}, "as many parameters as rows"),
        (lambda: nl.LinearRegression().fit(np.c_[STANDARDS, NOISE], NOISE**2), {"y": 1}, "2 columns"),
    ],
)
def test_refusals(model, arguments, cause):
    with pytest.raises(nl.NearlineError, match=cause):
        model().predict_inverse(**arguments)
