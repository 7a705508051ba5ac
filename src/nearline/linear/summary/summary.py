"""The mergeable summary of rows: all that least squares and Fisher's discriminant need to know of them.

It holds the mean of each group of rows (one group for regression, the classes for Fisher) and a QR
factorisation of what is left once those means are taken off. A factor, unlike a matrix of cross-products,
does not square the condition number, so merging loses nothing.
"""

from typing import NamedTuple, Self

import numpy as np

from nearline.linear.numerics.dense import triangularise
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import DataError
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.saved import Fields, saved_array


class Summary(NamedTuple):
    """The means of groups of rows, and a QR factorisation of the rest.

    With A the weighted, centred [features | targets], A = Q·factor, plus a remainder in the targets only.
    """

    rows: int  # of positive weight
    weights: Array  # (groups,)
    origin: Array  # (groups, width + targets). The means are origin + offset, which keeps twice the digits
    offset: Array
    factor: Array  # (at most width, width + targets), upper triangular
    remainder: Array  # (targets,): the length of what no feature can explain

    @property
    def width(self) -> int:
        """The number of features."""
        return int(self.factor.shape[1]) - len(self.remainder)

    @classmethod
    def of_rows(cls, values: Array, targets: int, weights: Array, groups: Array, group_count: int) -> Self:
        """Summarise `values`, [features | targets], by Householder reflections. It overwrites them."""
        if not (
            len(values) == len(weights) == len(groups) and 0 <= groups.min() <= groups.max() < group_count
        ):
            raise DataError("each row needs a weight and one of the groups")
        values = np.ascontiguousarray(values, np.float64)
        totals = np.bincount(groups, weights, group_count)
        shape = (group_count, values.shape[1])
        means = _Means(np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(group_count))
        _centre(values, frozen(weights, np.float64), frozen(groups, np.intp), frozen(totals), means)
        factor, remainder = triangularise(values, targets)
        return cls(int(np.count_nonzero(weights)), totals, means.origin, means.offset, factor, remainder)

    def merge(self, other: "Summary") -> "Summary":
        """The summary of both sets of rows together."""
        shape = self.origin.shape
        if not (shape == self.offset.shape == other.origin.shape == other.offset.shape):
            raise DataError("the summaries are of different columns or groups")
        origin = np.empty(shape)
        offset = np.empty(shape)
        between = np.empty(shape)
        shared = _merge_means(self._groups(), other._groups(), origin, offset, between)
        stacked = np.concatenate([self.factor, other.factor, between[:shared]])
        factor, remainder = triangularise(stacked, len(self.remainder))
        remainder = np.hypot(remainder, np.hypot(self.remainder, other.remainder))
        return Summary(
            self.rows + other.rows, self.weights + other.weights, origin, offset, factor, remainder
        )

    def _groups(self) -> "_Groups":
        weights = self.weights.reshape(len(self.origin))
        return _Groups(
            frozen(weights, np.float64), frozen(self.origin, np.float64), frozen(self.offset, np.float64)
        )

    def as_rows(self) -> tuple[Array, Array]:
        """A few rows of [features | target], and their weights, that have this summary of one group and one target.

        Every sum of squared residuals, and so every gradient, is the same on them as on the rows summarised.
        """
        steps = np.vstack([self.factor, np.append(np.zeros(self.width), self.remainder)])
        steps *= np.sqrt(len(steps) / self.weights[0])
        rows = self.origin + (self.offset + np.vstack([steps, -steps]))
        return rows, np.full(len(rows), self.weights[0] / len(rows))

    def about_zero(self) -> "Summary":
        """The summary of the same rows with no mean taken off, for a model without an intercept."""
        means = np.sqrt(self.weights)[:, None] * (self.origin + self.offset)
        factor, remainder = triangularise(np.vstack([self.factor, means]), len(self.remainder))
        zeros = np.zeros_like(self.origin)
        return Summary(self.rows, self.weights, zeros, zeros, factor, np.hypot(remainder, self.remainder))

    def saved(self) -> Fields:
        """The summary as a model file holds it."""
        return {
            "rows": self.rows,
            "weights": self.weights,
            "origin": self.origin,
            "offset": self.offset,
            "factor": self.factor,
            "remainder": self.remainder,
        }

    @classmethod
    def restored(cls, state: Fields, *, groups: int, width: int, targets: int) -> Self:
        """The summary that a model file holds, which must have these sizes."""
        columns = width + targets
        return cls(
            origin=saved_array(state, "origin", (groups, columns)),
            offset=saved_array(state, "offset", (groups, columns)),
            rows=int(state["rows"]),
            weights=saved_array(state, "weights", (groups,)),
            factor=saved_array(state, "factor", (None, columns)),
            remainder=saved_array(state, "remainder", (targets,)),
        )


class _Groups(NamedTuple):
    """The weight of each group of rows, and its mean as origin + offset."""

    weights: Array
    origin: Array
    offset: Array


@kernel
def _merge_means(left: _Groups, right: _Groups, origin: Array, offset: Array, between: Array) -> int:
    """Write the joint means, and return the number of groups that have rows on both sides.

    Each of those gets a row of `between`, whose products are the scatter that the gap between its two means adds.
    """
    shared = 0
    for group in range(len(origin)):
        heavy = left if left.weights[group] >= right.weights[group] else right
        light = right if left.weights[group] >= right.weights[group] else left
        for j in range(origin.shape[1]):
            origin[group, j] = heavy.origin[group, j]
            offset[group, j] = heavy.offset[group, j]
        if light.weights[group] > 0:
            share = light.weights[group] / (heavy.weights[group] + light.weights[group])
            root = np.sqrt(heavy.weights[group] * share)
            for j in range(origin.shape[1]):
                gap = (light.origin[group, j] - origin[group, j]) + (
                    light.offset[group, j] - offset[group, j]
                )
                offset[group, j] += share * gap
                between[shared, j] = root * gap
            shared += 1
    return shared


class _Means(NamedTuple):
    """The means of groups, as origin + offset, and the working memory to find them. All start as zeros."""

    origin: Array
    offset: Array
    correction: Array
    heaviest: Array  # the largest weight in each group


@kernel
def _centre(values: Array, weights: Array, groups: Array, totals: Array, means: _Means) -> None:
    """Take its group's mean off each row, and multiply it by the root of its weight."""
    rows, columns = values.shape
    for i in range(rows):  # with one of the rows as the origin, a constant column becomes exactly 0
        if weights[i] >= means.heaviest[groups[i]]:
            means.heaviest[groups[i]] = weights[i]
            for j in range(columns):
                means.origin[groups[i], j] = values[i, j]
    # The second mean, the correction, removes the rounding of the first.
    for known, mean in ((means.origin, means.offset), (means.offset, means.correction)):
        for i in range(rows):
            group = groups[i]
            share = weights[i] / totals[group] if weights[i] > 0 else 0.0
            for j in range(columns):
                values[i, j] -= known[group, j]
                mean[group, j] += share * values[i, j]
    for i in range(rows):
        root = np.sqrt(weights[i])
        for j in range(columns):
            values[i, j] = (values[i, j] - means.correction[groups[i], j]) * root
    for group in range(len(totals)):
        for j in range(columns):
            means.offset[group, j] += means.correction[group, j]
