"""The best coefficients, and the sizes of the prior's components under which the data are likeliest.

A fit is a generator. It yields a `Question`, and is sent the answer for all rows. So one pass over a stream can serve
several fits, and nothing here knows where the rows are.

The sizes follow MacKay's rule: a component's variance is its part of the squared coefficients, over its part of the
degrees of freedom.
"""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from nearline.linear.additive.families import Family
from nearline.linear.additive.posterior import Posterior
from nearline.linear.additive.prior import Prior
from nearline.linear.additive.pruning import by_chance
from nearline.linear.additive.summary import LossSummary, Question
from nearline.linear.numerics.symmetric import symmetric_product
from nearline.runtime.arrays import Array
from nearline.runtime.progress import tick

R = TypeVar("R")
Steps: TypeAlias = Generator[Question, LossSummary, R]

# In squared units of the score. Beyond it, rounding in the curvature could outweigh the prior.
LARGEST_SIZE = 100.0
# For the same reason, the noise's variance is taken to be at least these shares of the target's.
_LEAST_DISPERSION = 1e-7
_LEAST_DISPERSION_PER_ROW = 1e-11
_UPDATES_PER_FACTORISATION = 3
_CURVATURE_PERIOD = 2  # in rounds. The curvature changes little, and costs more than all else
_MOST_CHANGE = 20  # the factor by which a size may change between two factorisations
# Each component must pay for this many degrees of freedom more than it uses. One that explains only as much as chance
# would then dwindles to nothing, where by the plain rule it would survive half the time.
_TOLL = 0.1
_SETTLED_FREEDOM = 0.005  # the share of the degrees of freedom that may still be moving at the end

# The descent stops when the loss can fall by less than this for each degree of freedom. The coefficients are then
# within a tenth of a standard error of the best.
_TOLERANCE = 3e-3
_LOOSENESS = 10  # times the tolerance, while the sizes are still changing
_MOST_STEPS = 100
_REMEMBERED_STEPS = 12
_TELLING_STEPS = 2  # whose falls must be small too, where the curvature is only approximate
_MOST_HALVINGS = 30
_SUFFICIENT_FALL = 1e-4  # Armijo's condition


class Estimate(NamedTuple):
    """A model in the making."""

    prior: Prior
    family: Family
    sizes: Array  # the variance of each component
    coefficients: Array  # (modes, outputs)
    dispersion: float
    worth: float  # how many independent rows a weight of 1 counts for

    def question(self, *, wants_curvature: bool) -> Question:
        """What to ask of the rows at these coefficients."""
        return Question(self.prior, self.family, self.coefficients, self.worth, wants_curvature)

    def posterior(self, summary: LossSummary) -> Posterior:
        """The posterior under these sizes, with the curvature of a summary."""
        variances = self.prior.spectra.T @ self.sizes
        return Posterior(summary.curvatures, self.dispersion, variances, self.family.bundle_of_output)

    def revived(self, summary: LossSummary) -> "Estimate":
        """The estimate with each component so large that the data would settle at least half of its chief mode."""
        precisions = np.einsum("bii->bi", summary.curvatures).mean(axis=0) / self.dispersion
        chief = (self.prior.spectra * precisions).max(axis=1).toarray().ravel()
        least = 1 / np.maximum(chief, 1 / LARGEST_SIZE)
        return self._replace(sizes=np.maximum(self.sizes, least))


class Tuned(NamedTuple):
    """An estimate whose coefficients are the best under its sizes."""

    estimate: Estimate
    summary: LossSummary  # at those coefficients, but with the last curvature that was asked for
    freedom: Array  # the degrees of freedom of each component
    is_converged: bool


def answered(
    fits: Sequence[Steps[R]], ask: Callable[[dict[int, Question]], dict[int, LossSummary]]
) -> list[R]:
    """Run some fits side by side. `ask` is one pass, which answers the questions of those that are not finished."""
    results: dict[int, R] = {}
    answers: dict[int, LossSummary] = {}
    while True:
        questions = {}
        for number, fit in enumerate(fits):
            tick()
            try:
                if number not in results:
                    questions[number] = fit.send(answers.pop(number)) if number in answers else next(fit)
            except StopIteration as end:
                results[number] = end.value
        if not questions:
            return [results[number] for number in range(len(fits))]
        answers = ask(questions)


def tune(estimate: Estimate, rounds: int, *, prunes: bool = False) -> Steps[Tuned]:
    """Alternate between coefficients and sizes, for at most so many updates of the sizes.

    Components that have dwindled get another chance first, unless the sizes are not to be updated at all. With
    `prunes`, the last update drops those that gain no more than chance would, unless classes share a curvature,
    which is too rough a guide to that.
    """
    summary = yield estimate.question(wants_curvature=True)
    if rounds:
        estimate = estimate.revived(summary)
    freedom = np.full(len(estimate.sizes), np.inf)
    for done in count():
        tick()
        if done % _CURVATURE_PERIOD == 1 and done < rounds and not estimate.family.is_quadratic:
            summary = yield estimate.question(wants_curvature=True)
        posterior = estimate.posterior(summary)
        before = freedom
        freedom = _freedom(estimate, posterior)
        if np.abs(freedom - before).sum() < _SETTLED_FREEDOM * freedom.sum():
            rounds = min(rounds, done + 1)
        descent = _Descent(estimate, summary, posterior)
        tolerance = _TOLERANCE * max(freedom.sum(), 1)
        is_converged = yield from descent.run(tolerance if done == rounds else _LOOSENESS * tolerance)
        summary = descent.summary
        if done == rounds:
            break
        estimate = _updated(descent.estimate, summary, posterior, freedom.sum())
        if prunes and done + 1 == rounds and len(summary.curvatures) == len(estimate.family.start):
            estimate = estimate._replace(
                sizes=np.where(_by_chance(descent.estimate, summary), 0, estimate.sizes)
            )
    return Tuned(descent.estimate, summary, freedom, is_converged)


def _by_chance(estimate: Estimate, summary: LossSummary) -> Array:
    precisions = np.einsum("bii->bi", summary.curvatures) / estimate.dispersion
    return by_chance(estimate.prior, estimate.family, estimate.sizes, estimate.coefficients, precisions)


def _outputs_by_bundle(family: Family) -> Array:
    return np.bincount(family.bundle_of_output) * family.freedom


def _freedom(estimate: Estimate, posterior: Posterior) -> Array:
    """The degrees of freedom of each component."""
    of_modes = _outputs_by_bundle(estimate.family) @ posterior.settled
    return estimate.sizes * (estimate.prior.spectra[:, posterior.active] @ (of_modes / posterior.variances))


def _updated(estimate: Estimate, summary: LossSummary, posterior: Posterior, freedom: float) -> Estimate:
    """The estimate with new sizes and a new dispersion.

    MacKay's rule is applied a few times. In between, each mode's posterior is corrected for the change in its own
    variance, as if the others stood still, which needs no factorisation.
    """
    family = estimate.family
    spectra = estimate.prior.spectra[:, posterior.active]
    outputs = _outputs_by_bundle(family)
    settled = np.clip(posterior.settled, 0, 1)
    coefficients = estimate.coefficients[posterior.active]
    squares = (family.bundle_of_output == np.arange(len(outputs))[:, None]) @ coefficients.T**2
    sizes = estimate.sizes
    for _ in range(_UPDATES_PER_FACTORISATION):
        ratios = spectra.T @ sizes / posterior.variances
        spreads = 1 - settled + ratios * settled
        explained = sizes * (spectra @ (np.sum(squares / spreads**2, axis=0) / posterior.variances**2))
        used = sizes * (spectra @ (outputs @ (settled / spreads) / posterior.variances))
        sizes = sizes * explained / (used + _TOLL)
        sizes = np.clip(sizes, estimate.sizes / _MOST_CHANGE, estimate.sizes * _MOST_CHANGE)
    sizes = np.minimum(sizes, LARGEST_SIZE)
    sizes[0] = LARGEST_SIZE  # the intercept is free
    dispersion = estimate.dispersion
    if not np.isnan(summary.misfit):
        spare = max(summary.weight - freedom, summary.weight / 10)
        dispersion = max(
            summary.misfit / spare, _LEAST_DISPERSION, _LEAST_DISPERSION_PER_ROW * summary.weight
        )
    return estimate._replace(sizes=sizes, dispersion=dispersion)


class _Descent:
    """L-BFGS on the penalised loss, which starts from the posterior's covariance in place of the inverse Hessian.

    Where that is exact, the first step is Newton's. A quadratic loss needs no other, and no pass over the rows.
    """

    def __init__(self, estimate: Estimate, summary: LossSummary, posterior: Posterior) -> None:
        self.estimate = estimate
        self.summary = summary
        self._posterior = posterior
        self._scale = 1.0  # corrects the covariance by what the last step has shown
        self._history: deque[tuple[Array, Array]] = deque(maxlen=_REMEMBERED_STEPS)

    def run(self, tolerance: float) -> Steps[bool]:
        """Descend until the loss can fall by less than `tolerance`, and return whether that was reached."""
        active = self._posterior.active
        position = self.estimate.coefficients[active]
        if np.count_nonzero(position) < np.count_nonzero(self.estimate.coefficients):
            yield from self._move_to(position)
        value, gradient = self._penalised()
        falls: list[float] = []
        for _ in range(_MOST_STEPS):
            direction = self._direction(gradient)
            slope = np.sum(gradient * direction)
            if -slope / 2 < tolerance and self._trusts_its_forecast(falls, tolerance):
                return True
            if slope >= 0:  # the gradient is 0
                return True
            for halvings in range(_MOST_HALVINGS):
                length = 0.5**halvings
                yield from self._move_to(position + length * direction)
                new_value, new_gradient = self._penalised()
                if self.estimate.family.is_quadratic:
                    return True
                if new_value <= value + _SUFFICIENT_FALL * length * slope:
                    break
            else:
                yield from self._move_to(position)
                return False
            step = length * direction
            change = new_gradient - gradient
            if np.vdot(step, change) > 0:
                self._history.append((step, change))
                self._scale = float(np.vdot(step, change) / np.vdot(change, self._posterior.times(change)))
            position = position + step
            falls.append(value - new_value)
            value = new_value
            gradient = new_gradient
        return False

    def _trusts_its_forecast(self, falls: list[float], tolerance: float) -> bool:
        """Whether a forecast that the loss will fall no further is to be believed, after steps with these falls."""
        if self.estimate.family.is_quadratic:
            return False  # its one step costs nothing
        is_exact = self.estimate.coefficients.shape[1] == 1
        return is_exact or (bool(falls) and sum(falls[-_TELLING_STEPS:]) < tolerance)

    def _move_to(self, position: Array) -> Steps[None]:
        coefficients = np.zeros_like(self.estimate.coefficients)
        coefficients[self._posterior.active] = position
        step = coefficients - self.estimate.coefficients
        self.estimate = self.estimate._replace(coefficients=coefficients)
        old = self.summary
        if self.estimate.family.is_quadratic:
            change = symmetric_product(old.curvatures[0], step)
            loss = max(old.loss + np.sum(step * (old.gradient + change / 2)), 0)
            self.summary = old._replace(loss=loss, misfit=2 * loss, gradient=old.gradient + change)
        else:
            new = yield self.estimate.question(wants_curvature=False)
            self.summary = new._replace(curvatures=old.curvatures, totals=old.totals)

    def _penalised(self) -> tuple[float, Array]:
        """The penalised loss at the present coefficients, and its gradient in the active modes."""
        active = self._posterior.active
        position = self.estimate.coefficients[active]
        pull = position / self._posterior.variances[:, None]
        dispersion = self.estimate.dispersion
        value = self.summary.loss / dispersion + np.sum(position * pull) / 2
        return value, self.summary.gradient[active] / dispersion + pull

    def _direction(self, gradient: Array) -> Array:
        """The two-loop recursion."""
        direction = -gradient
        shares = []
        for step, change in reversed(self._history):
            shares.append(np.vdot(step, direction) / np.vdot(step, change))
            direction = direction - shares[-1] * change
        direction = self._scale * self._posterior.times(direction)
        for (step, change), share in zip(self._history, reversed(shares), strict=True):
            direction += (share - np.vdot(change, direction) / np.vdot(step, change)) * step
        return direction
