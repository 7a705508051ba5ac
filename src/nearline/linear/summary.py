"""The mergeable summary of rows: all that least squares and Fisher's discriminant need to know of them.

It holds the mean of each group of rows (one group for regression, the classes for Fisher) and a QR
factorisation of what is left once those means are taken off. A factor, unlike a matrix of cross-products,
does not square the condition number, so merging loses nothing.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nearline.linear import dense
from nearline.linear.extended import norms
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields, saved_array


class Summary(NamedTuple):
    """With A the weighted, centred [features | targets]: A = Q·factor, plus a remainder in the targets only."""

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
        by_weight = np.argsort(weights, kind="stable")
        origin = np.zeros((group_count, values.shape[1]))
        heaviest = np.full(group_count, -1)
        heaviest[groups[by_weight]] = by_weight
        origin[heaviest >= 0] = values[heaviest[heaviest >= 0]]  # a constant column becomes exactly 0
        totals, offset = np.bincount(groups, weights, group_count), np.zeros_like(origin)
        shares = np.divide(weights, totals[groups], out=np.zeros(len(values)), where=weights > 0)
        averaging = sparse.csc_array((shares, groups, np.arange(len(values) + 1)), (group_count, len(values)))
        own = 0 if group_count == 1 else groups
        values -= origin[own]
        for _ in range(2):  # the second pass removes the rounding of the first
            mean = averaging @ values
            values -= mean[own]
            offset += mean
        values *= np.sqrt(weights)[:, None]
        return cls(int(np.count_nonzero(weights)), totals, origin, offset, *triangular(values, targets))

    def merge(self, other: "Summary") -> "Summary":
        """The summary of both sets of rows together."""
        weights, ours = self.weights + other.weights, (self.weights >= other.weights)[:, None]
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        shared = (self.weights > 0) & (other.weights > 0)
        gap[~shared] = 0
        share = np.divide(
            np.minimum(self.weights, other.weights), weights, out=np.zeros(len(weights)), where=shared
        )
        offset = np.where(ours, self.offset + share[:, None] * gap, other.offset - share[:, None] * gap)
        between = (np.sqrt(np.maximum(self.weights, other.weights) * share)[:, None] * gap)[shared]
        factor, remainder = triangular(np.vstack([self.factor, other.factor, between]), len(self.remainder))
        remainder = np.hypot(remainder, np.hypot(self.remainder, other.remainder))
        return Summary(
            self.rows + other.rows,
            weights,
            np.where(ours, self.origin, other.origin),
            offset,
            factor,
            remainder,
        )

    def as_rows(self) -> tuple[Array, Array]:
        """A few rows of [features | target], with weights, that have this summary of one group and one target.

        Every sum of squared residuals, and so every gradient, is the same on them as on the rows summarised.
        """
        steps = np.vstack([self.factor, np.append(np.zeros(self.width), self.remainder)])
        steps *= np.sqrt(len(steps) / self.weights[0])
        return self.origin + (self.offset + np.vstack([steps, -steps])), np.full(
            2 * len(steps), self.weights[0] / (2 * len(steps))
        )

    def about_zero(self) -> "Summary":
        """The same rows with no mean taken off, for a model without an intercept."""
        means = np.sqrt(self.weights)[:, None] * (self.origin + self.offset)
        factor, remainder = triangular(np.vstack([self.factor, means]), len(self.remainder))
        zeros = np.zeros_like(self.origin)
        return Summary(self.rows, self.weights, zeros, zeros, factor, np.hypot(remainder, self.remainder))

    @classmethod
    def restored(cls, state: Fields, groups: int, width: int, targets: int) -> Self:
        """From the fields of `_asdict`, read from a file."""
        means = [saved_array(state, name, (groups, width + targets)) for name in ("origin", "offset")]
        return cls(
            int(state["rows"]),
            saved_array(state, "weights", (groups,)),
            means[0],
            means[1],
            saved_array(state, "factor", (None, width + targets)),
            saved_array(state, "remainder", (targets,)),
        )


def triangular(matrix: Array, targets: int) -> tuple[Array, Array]:
    """R of a QR factorisation, down to the last feature's row, and the length of each target below that."""
    width, matrix = matrix.shape[1] - targets, np.asfortranarray(matrix)
    depth = min(len(matrix), width)
    if depth == 0:
        return matrix[:0], norms(matrix[:, width:])
    dense.reflect(matrix, width)
    return np.hstack([np.triu(matrix[:depth, :width]), matrix[:depth, width:]]), norms(matrix[depth:, width:])
