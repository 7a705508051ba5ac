"""Summaries merge, gradients are those of the losses, and the fit solves its defining equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

from nearline.linear.additive.axes import Marginal
from nearline.linear.additive.evidence import Estimate
from nearline.linear.additive.families import Poisson, Squared, family_of_classes
from nearline.linear.additive.growth import tuned_on
from nearline.linear.additive.prior import INTERCEPT, Prior, axis_modes, main_prior, pair_prior
from nearline.linear.additive.summary import Rows

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-2, 2, (600, 2))
WEIGHTS = RANDOM.integers(1, 3, len(X)) * 1.0
SIGNAL = np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1] / 2 + RANDOM.normal(size=len(X)) / 2
PROBLEMS = {
    "squared": (Squared(0.1, 1.2), SIGNAL),
    "poisson": (Poisson(2.0), RANDOM.poisson(np.exp(SIGNAL)) * 1.0),
    "two classes": (family_of_classes(np.array([1.0, 2])), (SIGNAL > 0) * 1),
    "five classes": (family_of_classes(np.arange(1.0, 6)), np.digitize(SIGNAL, [-1, -0.3, 0.3, 1])),
}


def start(family, knots=12):
    marginals = [Marginal.of(X[:, j], WEIGHTS, j, is_categorical=False) for j in range(2)]
    pair = pair_prior(*(axis_modes(each, each.axis(knots)) for each in marginals), 15)
    prior = Prior([INTERCEPT, *(main_prior(each, each.axis(knots)) for each in marginals), pair])
    sizes = np.full(len(prior.term_of_component), 0.5)
    return Estimate(prior, family, sizes, np.zeros((prior.modes, len(family.start))), 1.0, 1.0)


def in_modes(prior):
    return prior.terms.design(X).dense() @ linalg.block_diag(*(part.shapes for part in prior.parts))


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("knots", [3, 40])  # few slots are multiplied as dense columns
def test_merged_summaries_are_the_summary_of_all_rows_and_follow_the_loss(name, knots):
    family, y = PROBLEMS[name]
    estimate = start(family, knots)
    coefficients = np.random.default_rng(1).normal(size=estimate.coefficients.shape) / 20
    question = estimate._replace(coefficients=coefficients).question(wants_curvature=True)
    rows = Rows(X, y, WEIGHTS)
    whole = question.of_rows(rows, 1)
    merged = question.of_rows(rows.take(slice(77)), 2).merge(question.of_rows(rows.take(slice(77, None)), 2))
    for own, other in zip(whole, merged, strict=True):
        assert_allclose(own, other, atol=1e-9)

    step = np.random.default_rng(2).normal(size=coefficients.shape) * 1e-6
    ahead, behind = (
        question._replace(coefficients=coefficients + s).of_rows(rows, 1).loss for s in (step, -step)
    )
    assert (ahead - behind) / 2 == pytest.approx(np.vdot(whole.gradient, step), rel=1e-5)
    modes = in_modes(estimate.prior)
    for curvature, by_row in zip(
        whole.curvatures, family.curvatures(modes @ coefficients + family.start), strict=True
    ):
        assert_allclose(
            np.triu(curvature), np.triu(modes.T @ ((WEIGHTS * by_row)[:, None] * modes)), atol=1e-9
        )


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_coefficients_are_within_a_fraction_of_an_error_of_the_penalised_optimum(name):
    family, y = PROBLEMS[name]
    tuned = tuned_on(Rows(X, y, WEIGHTS), start(family), 4, 1)
    estimate = tuned.estimate
    active = estimate.coefficients.any(axis=1)
    deviations = np.sqrt(estimate.prior.spectra.T @ estimate.sizes)[active, None]
    modes = in_modes(estimate.prior)[:, active]

    def penalised(flat):
        standard = flat.reshape(len(deviations), -1)
        losses, gradients, _ = family.losses(modes @ (deviations * standard) + family.start, y)
        gradient = deviations * (modes.T @ (WEIGHTS[:, None] * gradients)) / estimate.dispersion + standard
        return WEIGHTS @ losses / estimate.dispersion + flat @ flat / 2, gradient.ravel()

    found = (estimate.coefficients[active] / deviations).ravel()
    best = optimize.minimize(penalised, found, jac=True, method="L-BFGS-B", options={"ftol": 1e-14})
    assert tuned.is_converged
    # Being off by one standard error in every degree of freedom would cost half of one for each.
    assert penalised(found)[0] - best.fun < 0.01 * tuned.freedom.sum()


def test_the_sizes_nearly_maximise_the_exact_evidence():
    family, y = PROBLEMS["squared"]
    estimate = tuned_on(Rows(X, y, np.ones(len(y))), start(family), 20, 1).estimate
    modes = in_modes(estimate.prior)
    targets = (y - family.origin) / family.unit

    def minus_log_evidence(logarithms):
        sizes = np.exp(np.append(np.log(estimate.sizes[0]), logarithms[1:]))
        noise = np.exp(logarithms[0])
        scaled = modes * np.sqrt(estimate.prior.spectra.T @ sizes / noise)
        inner = scaled.T @ scaled + np.eye(scaled.shape[1])
        misfit = targets @ targets - targets @ scaled @ np.linalg.solve(inner, scaled.T @ targets)
        return (misfit / noise + np.linalg.slogdet(inner)[1] + len(y) * np.log(noise)) / 2

    found = np.log(np.append(estimate.dispersion, np.maximum(estimate.sizes[1:], 1e-8)))
    best = optimize.minimize(minus_log_evidence, found, bounds=[(-20, 5)] * len(found))
    assert minus_log_evidence(found) - best.fun < 1
    assert minus_log_evidence(np.log(start(family).sizes)) - best.fun > 10
