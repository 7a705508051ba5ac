"""Simulated curves and pairs are found, with bands that cover, and what is not there is not found."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import nearline as nl

CURVES = [lambda x: np.sin(2 * x), lambda x: x / 2, lambda x: np.abs(x), lambda x: 0 * x]


def simulated(seed, rows=2000):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (rows, len(CURVES)))
    return X, sum(curve(x) for curve, x in zip(CURVES, X.T, strict=True)) - 1, random


def true_effect(column, X, grid):
    return CURVES[column](grid) - CURVES[column](X[:, column]).mean()


def numbers(score, random):
    return nl.AdditiveRegressor(), score + random.normal(size=len(score)) / 2, 1


def counts(score, random):
    return nl.AdditiveRegressor(link="log"), random.poisson(np.exp(score)), 1


def two_classes(score, random):
    return nl.AdditiveClassifier(), random.random(len(score)) < special.expit(score), 1


def three_classes(score, random):
    loadings = np.array([1, 0, -1])
    noise = random.gumbel(size=(len(score), 3))
    return nl.AdditiveClassifier(), np.argmax(score[:, None] * loadings + noise, axis=1), loadings


@pytest.mark.parametrize("problem", [numbers, counts, two_classes, three_classes])
def test_curves_are_recovered_and_their_bands_cover(problem):
    covered = []
    squared_errors = []
    widths = []
    for seed in range(8):
        X, score, random = simulated(seed)
        model, y, loadings = problem(score, random)
        model.fit(X, y)
        for column in range(len(CURVES)):
            effect = model.effect(column, level=0.9)
            truth = np.multiply.outer(true_effect(column, X, effect.grid[0]), loadings)
            covered.append(np.mean((effect.lower <= truth) & (truth <= effect.upper)))
            squared_errors.append(np.mean((effect.values - truth) ** 2))
            widths.append(np.mean(effect.upper - effect.lower))
    error = np.sqrt(np.mean(squared_errors))
    assert (
        error < 0.16
    )  # 2,000 labels fix six degrees of freedom of log-odds to about 0.13, and numbers better
    assert np.mean(covered) > 0.88
    assert np.mean(np.reshape(covered, (-1, len(CURVES))), axis=0).min() > 0.8  # eight draws of each curve
    assert np.mean(widths) < 6 * error  # an exact 90% band is 3.3 errors wide


def test_noise_shrinks_to_nothing_and_a_straight_effect_to_a_line():
    noise = []
    bends = []
    for seed in range(10):
        X, score, random = simulated(seed)
        model = nl.AdditiveRegressor().fit(X, numbers(score, random)[1])
        line = model.effect(1)
        bends.append(np.std(line.values - np.polyval(np.polyfit(line.grid[0], line.values, 1), line.grid[0])))
        noise.append(model.importances_[3])
    # Unpenalised, the 22 knots would give each a deviation of 0.05.
    for sizes in (noise, bends):
        assert np.median(sizes) < 1e-3
        assert max(sizes) < 0.03


@pytest.mark.parametrize("model", [nl.AdditiveRegressor(), nl.AdditiveClassifier()])
def test_pure_noise_is_hardly_fitted(model):
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 10))
    model.fit(X, random.integers(2, size=1000))
    answer = getattr(model, "predict_proba", model.predict)(random.normal(size=(1000, 10)))
    assert np.sqrt(np.mean((answer - 0.5) ** 2)) < 0.06


def test_a_pair_is_found_although_its_columns_have_no_effect_alone():
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (3000, 12))

    def surface(a, b):
        return np.sin(np.pi * a / 2) * b

    model = nl.AdditiveRegressor().fit(X, surface(X[:, 4], X[:, 9]) + random.normal(size=len(X)) / 2)
    first, second, *_ = model.effects()
    truth = surface(*np.meshgrid(*first.grid, indexing="ij"))
    assert first.name == "x4 × x9"
    assert second.importance < first.importance / 10
    assert np.sqrt(np.mean((first.values - truth) ** 2)) < 0.12
    assert np.mean((first.lower <= truth) & (truth <= first.upper)) > 0.85


def test_a_step_comes_out_sharp():
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, (2000, 1))
    model = nl.AdditiveRegressor().fit(x, (x[:, 0] > 0.37) + random.normal(size=len(x)) / 10)
    assert_allclose(model.predict([[0.1], [0.36], [0.38], [0.9]]), [0, 0, 1, 1], atol=0.08)


def test_every_hour_of_the_day_has_its_own_effect_in_a_pair():
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(24, size=6000), random.integers(2, size=6000)])
    truth = np.isin(X[:, 0], [8, 17]) * X[:, 1] * 3.0
    model = nl.AdditiveRegressor().fit(X, truth + random.normal(size=len(X)) / 2)
    assert np.abs(model.predict(X) - truth).max() < 0.25


def test_a_few_columns_are_found_among_hundreds():
    random = np.random.default_rng(0)
    X = random.normal(size=(800, 300))
    model = nl.AdditiveRegressor().fit(X, X[:, 250] ** 2 + X[:, 7] + random.normal(size=len(X)) / 2)
    assert [effect.name for effect in model.effects()[:2]] == ["x250", "x7"]
    assert len(model.terms_) < 60


def test_straight_effects_are_those_of_logistic_regression():
    from sklearn.linear_model import LogisticRegression

    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 3)) * [1, 100, 0.01] + 5
    y = random.random(len(X)) < special.expit((X - 5) @ [1, -0.02, 150])
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = LogisticRegression(C=1e9).fit(standard, y).decision_function(3 * standard)
    far = X.mean(axis=0) + 3 * standard * X.std(axis=0)
    assert_allclose(
        nl.AdditiveClassifier(straight=True).fit(X, y).decision_function(far), expected, rtol=0.02, atol=0.1
    )


@pytest.mark.parametrize(("multiplies", "link"), [(True, "log"), (False, "identity")])
def test_a_log_is_chosen_for_a_skewed_target_only_if_effects_multiply(multiplies, link):
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 3))
    means = np.exp(X.sum(axis=1) / 2) if multiplies else np.exp(X).sum(axis=1)
    model = nl.AdditiveRegressor(link="auto").fit(X, means * random.gamma(100, 0.01, len(X)))
    assert model.link_ == link
    assert np.median(np.abs(model.predict(X) / means - 1)) < 0.04


def test_groups_keep_a_curve_from_memorising_them():
    groups = np.repeat(np.arange(60), 25)
    errors = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        X = random.normal(size=(60, 3))[groups]
        y = random.normal(size=60)[groups] + random.normal(size=len(groups)) / 3
        new = random.normal(size=(500, 3))
        errors.append(
            [np.var(nl.AdditiveRegressor().fit(X, y, groups=each).predict(new)) for each in (None, groups)]
        )
    ignoring, respecting = np.mean(errors, axis=0)
    assert ignoring > 0.4
    assert respecting < 3 / 60  # that of a line in each column, fitted to the groups' means


@pytest.mark.parametrize("cuts", [[0], [-0.5, 0.5]])
@pytest.mark.parametrize("straight", [False, True])
def test_a_column_that_separates_the_classes_is_not_taken_for_chance(cuts, straight):
    for seed in range(6):
        X = np.random.default_rng(seed).uniform(-1, 1, (500, 4))
        y = np.digitize(X[:, 0], cuts)
        assert nl.AdditiveClassifier(straight=straight).fit(X, y).score(X, y) > 0.98


def test_many_weak_columns_are_kept_past_the_width_at_which_columns_are_screened():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 110))
    y = X.sum(axis=1) / 10 + 0.3 * random.normal(size=len(X))
    assert nl.AdditiveRegressor().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.8


def test_one_wild_target_makes_no_spike():
    for seed in range(5):
        random = np.random.default_rng(seed)
        X = random.normal(size=(1000, 5))
        y = X[:, 0] + X[:, 1] + random.normal(size=len(X))
        y[0] = 1000
        errors = nl.AdditiveRegressor().fit(X, y).predict(X) - X[:, 0] - X[:, 1]
        assert np.sqrt(np.mean(errors**2)) < 3  # it moves the mean by 1, and each slope by about as much


def test_one_heavy_row_does_not_erase_the_others():
    X = np.random.default_rng(0).normal(size=(1000, 4))
    y = X[:, 0] + X[:, 1] > 0
    assert nl.AdditiveClassifier().fit(X, y, np.append(1000.5, np.ones(999))).score(X, y) > 0.98
