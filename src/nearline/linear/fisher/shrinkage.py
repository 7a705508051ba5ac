"""Steadier estimates of the scatter within classes, as a summary and a ridge: factorᵀ·factor + diag(ridge²)."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from nearline.linear.numerics.extended import norms
from nearline.linear.summary.summarise import Sample, summarise
from nearline.linear.summary.summary import Summary, triangular
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.threads import run_interruptibly


def fixed(summary: Summary, share: float) -> tuple[Summary, Array]:
    """(1 − share)·S + share·mean(diag S)·I."""
    typical = norms(norms(summary.factor)[:, None])[0] / np.sqrt(summary.width)
    ridge = np.full(summary.width, np.sqrt(share) * typical)
    return summary._replace(factor=np.sqrt(1 - share) * summary.factor), ridge


def ledoit_wolf(samples: Parts[Sample], summary: Summary) -> tuple[Summary, Array]:
    """Each class's correlations are shrunk by the share that Ledoit and Wolf (2004) give, and then pooled."""
    classes = samples.map_reduce(
        lambda sample: {c: summarise(rows) for c, rows in _classes(sample)}, _merge_classes
    )
    moments = samples.map_reduce(partial(_fourth_moments, classes), np.add)
    stack = [summary.factor[:0]]
    new_rows = 0
    ridge = np.zeros(summary.width)
    for group, own in sorted(classes.items()):
        spreads = norms(own.factor)
        share = _share(own, spreads, moments[group])
        ridge = np.hypot(ridge, np.sqrt(share * np.mean(spreads > 0)) * spreads)
        stack.append(np.sqrt(1 - share) * own.factor)
        new_rows += len(own.factor)
        if new_rows >= summary.width:  # for fewer, factorising again would cost more than the rows do
            stack = [triangular(np.vstack(stack), 0)[0]]
            new_rows = 0
    return summary._replace(factor=triangular(np.vstack(stack), 0)[0]), ridge


def _merge_classes(left: dict[int, Summary], right: dict[int, Summary]) -> dict[int, Summary]:
    return left | right | {group: left[group].merge(right[group]) for group in left.keys() & right.keys()}


def _fourth_moments(classes: dict[int, Summary], sample: Sample) -> Array:
    """This sample's part in each class's mean fourth power of the length of a standardised row."""
    moments = np.zeros(sample.group_count)
    for group, rows in _classes(sample):
        own = classes[group]
        total, spreads = own.weights[0], norms(own.factor)
        for span in rows.design.chunks(expanded=True):
            centred = (rows.design.features(span) - own.origin) - own.offset
            standard = centred / np.where(spreads > 0, spreads, 1) * np.sqrt(total)
            moments[group] += rows.weights_of(span) @ (standard**2).sum(axis=1) ** 2 / total
    return moments


def _share(own: Summary, spreads: Array, fourth_moment: float) -> float:
    """How much of the correlations' distance from the identity is noise."""
    standard = own.factor / np.where(spreads > 0, spreads, 1)
    squares = ((standard @ standard.T) ** 2).sum()
    distance = squares - np.count_nonzero(spreads) ** 2 / len(spreads)
    return (
        float(np.clip((fourth_moment - squares) / own.weights[0] / distance, 0, 1)) if distance > 0 else 0.0
    )


def estimated(sample: Sample, summary: Summary, covariance_of: Callable[[Array], Array]) -> Summary:
    """Pool the covariance that a user's estimator finds in each class."""
    scatter = np.zeros((summary.width, summary.width))
    for _, rows in _classes(sample):
        scatter += rows.design.count * covariance_of(np.array(rows.design.features(slice(None))))
    units = np.sqrt(np.where(scatter.diagonal() > 0, scatter.diagonal(), 1))
    sizes, vectors = run_interruptibly(partial(np.linalg.eigh, scatter / units / units[:, None]))
    real = sizes > len(sizes) * 2.0**-50
    return summary._replace(factor=triangular(np.sqrt(sizes[real, None]) * vectors.T[real] * units, 0)[0])


def _classes(sample: Sample) -> Iterator[tuple[int, Sample]]:
    for group, members in enumerate(sample.members()):
        rows = members if sample.weights is None else members[sample.weights[members] > 0]
        if len(rows):
            yield group, sample.take(rows)
