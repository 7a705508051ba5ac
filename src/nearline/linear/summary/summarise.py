"""From rows to their summary: by cross-products where that is accurate, else by orthogonal factorisation."""

from functools import partial

import numpy as np

from nearline.linear.summary.cross_products import by_cross_products, suits_cross_products
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summary import Summary
from nearline.runtime.errors import DataError, LimitError
from nearline.runtime.parallel import threads as pool
from nearline.runtime.parallel.parts import Parts

# The largest factor, in values (2 GB): 16,384 columns, or more with fewer rows than that.
MOST_VALUES = 1 << 28
# A merge costs as much as a row for each column and each group, so a chunk has several times that many rows.
_CHUNK_ROWS_PER_COLUMN = 8
_CHUNK_ROWS_PER_GROUP = 2


def summarise(observations: Observations, *, will_refine: bool = False) -> Summary:
    """Summarise the rows.

    The summary's `remainder`, the length of the residuals, may be less accurate if the caller `will_refine` its fit.
    """
    design = observations.design
    if min(design.count, design.width) * design.width > MOST_VALUES:
        raise LimitError(
            f"{design.count:,} rows of {design.width:,} columns are too many for a direct fit, whose limit is "
            f"min(rows, columns) × columns ≤ {MOST_VALUES:,}; use fewer columns or gradient descent"
        )
    with np.errstate(all="ignore"):
        if suits_cross_products(observations):
            summary = by_cross_products(observations, will_refine=will_refine)
            if summary is not None:
                return summary
        design.check_finite()
        summary = _by_reflections(observations)
    if not (np.isfinite(summary.factor).all() and np.isfinite(summary.remainder).all()):
        raise DataError(
            "the data is too large for float64 once expanded, weighted and centred; scale it down"
        )
    return summary


def summarise_all(parts: Parts[Observations], *, will_refine: bool = False) -> Summary:
    """Summarise rows in parts, in one pass. Only rows in memory are refined as a matter of course."""
    return parts.map_reduce(partial(summarise, will_refine=will_refine and parts.is_local), Summary.merge)


def _by_reflections(observations: Observations) -> Summary:
    """Factorise each chunk of rows by Householder reflections, and merge the summaries."""
    design = observations.design
    group_count = observations.group_count

    def work(span: slice) -> Summary:
        values = observations.values(span)
        groups = np.zeros(len(values), np.intp) if observations.groups is None else observations.groups[span]
        weights = observations.weights_of(span)
        return Summary.of_rows(values, observations.targets.shape[1], weights, groups, group_count)

    least = _CHUNK_ROWS_PER_COLUMN * design.width + _CHUNK_ROWS_PER_GROUP * group_count
    return pool.map_reduce(work, design.chunks(least, expanded=True), Summary.merge, threads=1, at_once=1)
