"""Fitting an additive model, in three steps.

`draft` grows a model on a sample: it chooses the link, the knots and the pairs. If there are more rows, `polish` then
takes the coefficients and the sizes from all of them, in one pass for least squares and in several for the other
losses. `finished` turns the result into `Effects`.
"""

from typing import NamedTuple

import numpy as np

from nearline.linear.additive.design import Terms, designs_in_runs
from nearline.linear.additive.effects import Effects
from nearline.linear.additive.evidence import Estimate, Steps, Tuned, tune
from nearline.linear.additive.families import Family, Poisson, Squared, family_of_classes
from nearline.linear.additive.growth import Blueprint, Growth, tuned_on
from nearline.linear.additive.summary import Rows, rows_at_once
from nearline.runtime.arrays import GOLDEN, Array

# A log is tried if the target's skewness is above the first, and kept if it leaves under the second share of the
# squared error. Effects that add are easier to read than those that multiply, so a near tie goes to them.
_LEAST_SKEWNESS = 0.5
_LOG_MARGIN = 0.95
# A row is wild if its error is over so many times that of all but a hundredth of the rows. More than a few such rows
# may be an effect that is yet to be found, so only the worst count.
_WILD_FACTOR = 4
_USUAL_SHARE = 0.99
_MOST_WILD_ROWS = 3
_POLISHING_ROUNDS = 3  # for least squares, where they cost no pass; otherwise there is one
_LEAST_PAIR_FREEDOM = 0.01

# If a row's group has more rows than this on average, rows are tried as worth less than independent ones.
_LEAST_GROUP_SIZE = 1.5
_WORTH_POWERS = (0, 0.5, 1)  # a row is worth 1 / that size, to one of these
_GROUP_FOLDS = 3
_MOST_TRIAL_ROWS = 8000


class Population(NamedTuple):
    """What a fit must know of all its rows, beside the sample."""

    weight: float
    class_weights: Array  # empty for regression
    least: float  # of the targets of a regression
    most: float


class Draft(NamedTuple):
    """A model that has been grown on a sample."""

    tuned: Tuned
    sample: Rows
    unserved: int  # how many columns show an effect but have no term
    crowded: list[int]  # the columns in which some categories have no slot


def sample_numbers(count: int, size: int) -> Array:
    """The rising numbers of at most `size` of so many rows. They are spread evenly, and keep in step with no period."""
    if count <= size:
        return np.arange(count)
    return np.unique((np.arange(size) * GOLDEN % 1 * count).astype(np.int64))


def draft(
    sample: Rows, groups: Array | None, population: Population, blueprint: Blueprint, link: str
) -> Draft:
    """Grow a model on a sample whose weights are positive. `link` is "identity", "log" or "auto", for regression."""
    families = _families(sample, population, link)
    worth = _worth_in_groups(sample, groups, blueprint, families[0])
    trials = [Growth(sample, population.weight, blueprint, family, worth) for family in families]
    growth = trials[0]
    if len(trials) > 1 and _expected_error(trials[1], sample) < _LOG_MARGIN * _expected_error(growth, sample):
        growth = trials[1]
    is_wild = _is_wild(growth, sample)
    if is_wild.any():
        tame = sample.take(np.flatnonzero(~is_wild))
        growth = Growth(tame, population.weight, blueprint, growth.tuned.estimate.family, worth)
    growth.finish()
    tuned = (
        _with_all_rows(growth.tuned.estimate, sample, blueprint.threads) if is_wild.any() else growth.tuned
    )
    return Draft(tuned, sample, growth.unserved, growth.crowded())


def _is_wild(growth: Growth, sample: Rows) -> Array:
    """A mask of a few rows whose errors dwarf all others'. The evidence would give each a spike of its own."""
    misfits = growth.tuned.estimate.family.losses(growth.scores(sample.X), sample.y).misfits
    if misfits is None:
        return np.zeros(len(sample.y), bool)
    usual = np.quantile(misfits, _USUAL_SHARE, weights=sample.weights, method="inverted_cdf")
    is_wild = misfits > _WILD_FACTOR**2 * usual
    is_wild[np.argsort(-misfits, kind="stable")[_MOST_WILD_ROWS:]] = False
    return is_wild if sample.weights[is_wild].sum() <= _MOST_WILD_ROWS else np.zeros_like(is_wild)


def _with_all_rows(estimate: Estimate, sample: Rows, threads: int) -> Tuned:
    """The fit to a sample whose wild rows had no say in the sizes. They count for the noise and the coefficients."""
    summary = estimate.question(wants_curvature=False).of_rows(sample, threads)
    dispersion = max(estimate.dispersion, summary.misfit / summary.weight)
    return tuned_on(sample, estimate._replace(dispersion=dispersion), 0, threads)


def _families(sample: Rows, population: Population, link: str) -> list[Family]:
    """The losses to try."""
    if len(population.class_weights):
        return [family_of_classes(population.class_weights)]
    largest = float(np.abs(sample.y).max()) or 1.0
    shares = sample.weights / sample.weights.sum()
    mean = (sample.y / largest) @ shares
    deviations = sample.y / largest - mean
    deviation = np.sqrt(deviations**2 @ shares) if sample.y.min() < sample.y.max() else 1.0
    if link == "log":
        return [Poisson(mean * largest or 1.0)]
    squared = Squared(mean * largest, deviation * largest)
    is_skewed = population.least >= 0 and (deviations / deviation) ** 3 @ shares > _LEAST_SKEWNESS
    return [squared, Poisson(mean * largest)] if link == "auto" and is_skewed else [squared]


def _expected_error(growth: Growth, sample: Rows) -> float:
    """The squared error on new rows, by generalised cross-validation, in squares of the target's mean."""
    tuned = growth.tuned
    family = tuned.estimate.family
    errors = family.losses(growth.scores(sample.X), sample.y).gradients[:, 0]
    if isinstance(family, Squared):
        errors = errors * (family.unit / family.origin)
    spare = max(1 - tuned.freedom.sum() / tuned.summary.weight, np.finfo(float).eps)
    return float(np.average(errors**2, weights=sample.weights)) / spare**2


def _worth_in_groups(sample: Rows, groups: Array | None, blueprint: Blueprint, family: Family) -> float:
    """How much of an independent row each row is worth, as the columns' own effects show on groups held out.

    The evidence takes rows for independent. Where a group's rows repeat each other, it would mistake the group's own
    level for a wiggle in a curve.
    """
    if groups is None:
        return 1.0
    groups = np.unique(groups, return_inverse=True)[1]
    size = float(np.mean(np.bincount(groups)[groups]))
    if size < _LEAST_GROUP_SIZE or groups.max() == 0:
        return 1.0
    worths = size ** -np.array(_WORTH_POWERS, float)
    losses = np.zeros(len(worths))
    tried = sample_numbers(len(groups), _MOST_TRIAL_ROWS)
    folds = groups[tried] % _GROUP_FOLDS
    for fold in np.unique(folds):
        train = sample.take(tried[folds != fold])
        test = sample.take(tried[folds == fold])
        for place, worth in enumerate(worths if len(train.y) else ()):
            trial = Growth(train, train.weights.sum(), blueprint, family, worth)
            losses[place] += test.weights @ family.losses(trial.scores(test.X), test.y).losses
    return float(worths[np.argmin(losses)])


def polish(estimate: Estimate) -> Steps[Tuned]:
    """Tune a draft's estimate on all rows."""
    return tune(estimate, _POLISHING_ROUNDS if estimate.family.is_quadratic else 1, prunes=True)


def finished(tuned: Tuned, sample: Rows, threads: int) -> Effects:
    """The effects, without the pairs that have dwindled to nothing. Importances are measured on the sample."""
    estimate = tuned.estimate
    freedom = np.bincount(estimate.prior.term_of_component, tuned.freedom, len(estimate.prior.parts))
    kept = [
        number
        for number, part in enumerate(estimate.prior.parts)
        if len(part.term) == 1 or (len(part.term) == 2 and freedom[number] > _LEAST_PAIR_FREEDOM)
    ]
    effects = _of_terms(tuned, kept)
    squares = np.zeros(len(kept))
    shares = sample.weights / sample.weights.sum()
    unit = estimate.family.unit
    at_once = rows_at_once(effects.terms.entries, len(effects.intercept))
    for span, design in designs_in_runs(effects.terms, sample.X, at_once, threads):
        for term, mean in enumerate(effects.means):
            contributions = (design.of_term(term, effects.coefficients) - mean) / unit
            squares[term] += shares[span] @ np.mean(contributions**2, axis=1)
    return effects._replace(errors=_errors(tuned, kept), importances=unit * np.sqrt(squares))


def without_bands(tuned: Tuned) -> Effects:
    """The effects of all terms, for predictions alone: their errors and importances are 0."""
    return _of_terms(tuned, list(range(1, len(tuned.estimate.prior.parts))))


def _of_terms(tuned: Tuned, kept: list[int]) -> Effects:
    """The effects of the terms with these numbers. The means of the others go into the intercept."""
    estimate = tuned.estimate
    family = estimate.family
    terms = estimate.prior.terms
    coefficients = estimate.prior.in_slots(estimate.coefficients)
    if len(family.start) > 1:
        coefficients -= coefficients.mean(axis=1, keepdims=True)
    shares = tuned.summary.totals / tuned.summary.weight
    means = np.add.reduceat(shares[:, None] * coefficients, terms.slot_starts[:-1])
    coefficients = np.vstack([coefficients[:0], *(coefficients[terms.slots_of(term)] for term in kept)])
    return Effects(
        terms=Terms([terms.terms[term] for term in kept]),
        coefficients=family.unit * coefficients,
        errors=np.zeros_like(coefficients),
        means=family.unit * means[kept],
        intercept=family.origin + family.unit * (family.start + means.sum(axis=0)),
        importances=np.zeros(len(kept)),
    )


def _errors(tuned: Tuned, kept: list[int]) -> Array:
    """The standard errors of the kept terms' coefficients.

    They come from a posterior in which no component has dwindled. That the data show no bend does not prove there is
    none, and a band of no width would claim so.
    """
    estimate = tuned.estimate
    prior = estimate.prior
    outputs = len(estimate.family.start)
    posterior = estimate.revived(tuned.summary).posterior(tuned.summary)
    by_term = (posterior.variances_of(prior.parts[term].shapes, prior.modes_of(term)) for term in kept)
    variances = np.vstack([np.empty((0, outputs)), *by_term])
    if outputs > 1:  # a class's effect is shown less the mean of all classes
        variances = (1 - 2 / outputs) * variances + variances.mean(axis=1, keepdims=True) / outputs
    return estimate.family.unit * np.sqrt(variances)
