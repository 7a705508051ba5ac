"""Steadier estimates of the scatter within classes, as a summary and a ridge: factorᵀ·factor + diag(ridge²)."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

from nearline.linear.design import Design
from nearline.linear.extended import norms
from nearline.linear.summarise import Sample, summarise
from nearline.linear.summary import Summary, triangular
from nearline.runtime.arrays import Array


def fixed(summary: Summary, share: float) -> tuple[Summary, Array]:
    """(1 − share)·S + share·mean(diag S)·I."""
    typical = norms(norms(summary.factor)[:, None])[0] / np.sqrt(summary.width)
    ridge = np.full(summary.width, np.sqrt(share) * typical)
    return summary._replace(factor=np.sqrt(1 - share) * summary.factor), ridge


def ledoit_wolf(sample: Sample, summary: Summary) -> tuple[Summary, Array]:
    """Each class's correlations are shrunk by the share that Ledoit and Wolf (2004) give, and then pooled."""
    factor, ridge = summary.factor[:0], np.zeros(summary.width)
    for rows in _classes(sample):
        own = summarise(rows)
        spreads = norms(own.factor)
        share = _share(rows, own, spreads)
        factor = triangular(np.vstack([factor, np.sqrt(1 - share) * own.factor]), 0)[0]
        ridge = np.hypot(ridge, np.sqrt(share * np.mean(spreads > 0)) * spreads)
    return summary._replace(factor=factor), ridge


def _share(rows: Sample, own: Summary, spreads: Array) -> float:
    """How much of the correlations' distance from the identity is noise."""
    total, units, fourth_moment = own.weights[0], np.where(spreads > 0, spreads, 1), 0.0
    for span in rows.design.chunks(expanded=True):
        standard = ((rows.design.features(span) - own.origin) - own.offset) / units * np.sqrt(total)
        fourth_moment += rows.weights_of(span) @ (standard**2).sum(axis=1) ** 2 / total
    standard = own.factor / units
    squares = ((standard @ standard.T) ** 2).sum()
    distance = squares - np.count_nonzero(spreads) ** 2 / len(spreads)
    return float(np.clip((fourth_moment - squares) / total / distance, 0, 1)) if distance > 0 else 0.0


def estimated(sample: Sample, summary: Summary, covariance_of: Callable[[Array], Array]) -> Summary:
    """Pool the covariance that a user's estimator finds in each class."""
    scatter = np.zeros((summary.width, summary.width))
    for rows in _classes(sample):
        scatter += rows.design.count * covariance_of(np.array(rows.design.features(slice(None))))
    units = np.sqrt(np.where(scatter.diagonal() > 0, scatter.diagonal(), 1))
    sizes, vectors = linalg.eigh(scatter / units / units[:, None])
    real = sizes > len(sizes) * 2.0**-50
    return summary._replace(factor=triangular(np.sqrt(sizes[real, None]) * vectors.T[real] * units, 0)[0])


def _classes(sample: Sample) -> Iterator[Sample]:
    design, weights = sample.design, sample.weights
    for group in range(sample.group_count):
        rows = np.flatnonzero((sample.groups == group) & (True if weights is None else weights > 0))
        if len(rows):
            own = Design(design.X[rows], design.expansion, design.threads)
            yield Sample(own, sample.targets[rows], None if weights is None else weights[rows])
