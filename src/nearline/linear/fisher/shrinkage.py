"""Steadier estimates of the scatter within classes, for when there are few rows for the columns.

Shrinkage mixes the scatter S with a diagonal matrix. The result is kept as a factor and a ridge, so that no
width × width matrix is needed. The share of the diagonal is either given, or estimated for each class from the noise in
its correlations, which takes two more passes over the rows.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from nearline.linear.numerics.dense import triangularise
from nearline.linear.numerics.extended import ROUNDOFF, norm, norms
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summarise import summarise
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.threads import run_interruptibly

# An eigenvalue of a correlation matrix is rounding if it is no more than this, times the number of columns.
_EIGENVALUE_NOISE = 8 * ROUNDOFF


class ShrunkScatter(NamedTuple):
    """The scatter factorᵀ·factor + diag(ridge²), where the factor is that of the summary."""

    summary: Summary
    ridge: Array


def by_share(summary: Summary, share: float) -> ShrunkScatter:
    """Shrink the scatter S to (1 − share)·S + share·mean(diag S)·I."""
    typical = norm(norms(summary.factor)) / np.sqrt(summary.width)
    ridge = np.full(summary.width, np.sqrt(share) * typical)
    return ShrunkScatter(summary._replace(factor=np.sqrt(1 - share) * summary.factor), ridge)


def by_ledoit_wolf(parts: Parts[Observations], summary: Summary) -> ShrunkScatter:
    """Shrink each class's correlations by the share that Ledoit and Wolf (2004) give, and then pool the classes."""
    classes = parts.map_reduce(_summarise_classes, _merge_classes)
    moments = parts.map_reduce(partial(_fourth_moments, classes), np.add)
    stack = [summary.factor[:0]]
    new_rows = 0
    ridge = np.zeros(summary.width)
    for group, own in sorted(classes.items()):
        spreads = norms(own.factor)
        share = _noise_share(own, spreads, moments[group])
        ridge = np.hypot(ridge, np.sqrt(share * np.mean(spreads > 0)) * spreads)
        stack.append(np.sqrt(1 - share) * own.factor)
        new_rows += len(own.factor)
        if new_rows >= summary.width:  # for fewer, factorising again would cost more than the rows do
            stack = [triangularise(np.vstack(stack)).factor]
            new_rows = 0
    return ShrunkScatter(summary._replace(factor=triangularise(np.vstack(stack)).factor), ridge)


def _summarise_classes(observations: Observations) -> dict[int, Summary]:
    return {group: summarise(rows) for group, rows in _classes(observations)}


def _merge_classes(left: dict[int, Summary], right: dict[int, Summary]) -> dict[int, Summary]:
    return left | right | {group: left[group].merge(right[group]) for group in left.keys() & right.keys()}


def _fourth_moments(classes: dict[int, Summary], observations: Observations) -> Array:
    """The part of these rows in each class's mean fourth power of the length of a standardised row."""
    moments = np.zeros(observations.group_count)
    for group, rows in _classes(observations):
        own = classes[group]
        total = own.weights[0]
        spreads = norms(own.factor)
        for span in rows.design.chunks(expanded=True):
            centred = (rows.design.features(span) - own.origin) - own.offset
            standard = centred / np.where(spreads > 0, spreads, 1) * np.sqrt(total)
            moments[group] += rows.weights_of(span) @ (standard**2).sum(axis=1) ** 2 / total
    return moments


def _noise_share(own: Summary, spreads: Array, fourth_moment: float) -> float:
    """How much of the distance from one class's correlations to the identity is noise."""
    standard = own.factor / np.where(spreads > 0, spreads, 1)
    squares = ((standard @ standard.T) ** 2).sum()
    distance = squares - np.count_nonzero(spreads) ** 2 / len(spreads)
    if not distance > 0:
        return 0.0
    return float(np.clip((fourth_moment - squares) / own.weights[0] / distance, 0, 1))


def by_estimator(
    observations: Observations, summary: Summary, covariance_of: Callable[[Array], Array]
) -> Summary:
    """The summary whose scatter pools the covariance that a user's estimator finds in each class."""
    scatter = np.zeros((summary.width, summary.width))
    for _, rows in _classes(observations):
        scatter += rows.design.count * covariance_of(np.array(rows.design.features(slice(None))))
    units = np.sqrt(np.where(scatter.diagonal() > 0, scatter.diagonal(), 1))
    sizes, vectors = run_interruptibly(partial(np.linalg.eigh, scatter / units / units[:, None]))
    is_real = sizes > len(sizes) * _EIGENVALUE_NOISE
    root = np.sqrt(sizes[is_real, None]) * vectors.T[is_real] * units
    return summary._replace(factor=triangularise(root).factor)


def _classes(observations: Observations) -> Iterator[tuple[int, Observations]]:
    """The number of each class that has rows of positive weight, and those rows."""
    weights = observations.weights
    for group, members in enumerate(observations.members()):
        rows = members if weights is None else members[weights[members] > 0]
        if len(rows):
            yield group, observations.take(rows)
