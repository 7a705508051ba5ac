"""The changes of a regression's weights that leave its fit as it is, and what the data determines despite them."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nearline.linear.numerics.extended import norms
from nearline.linear.regression.least_squares import Solver
from nearline.runtime.arrays import Array

# A sum that has cancelled to this share of its terms, or a singular value of unit vectors up to this, is rounding.
_NEGLIGIBLE = 1e-9


class NullSpace(NamedTuple):
    """A direction for each feature that is a combination of others."""

    directions: sparse.csr_array  # (width, width − rank)
    lengths: Array  # of the features; 1 for a constant one

    @classmethod
    def of(cls, solver: Solver) -> Self:
        columns = solver.columns
        blocks = [sparse.csr_array(-columns.combinations), sparse.eye_array(len(columns.dropped))]
        places = np.argsort(np.concatenate([columns.kept, columns.dropped]))
        lengths = norms(solver.summary.factor[:, : solver.width])
        return cls(sparse.vstack(blocks, format="csr")[places], np.where(lengths > 0, lengths, 1))

    def moves(self, combinations: sparse.csr_array) -> Array:
        """A mask of the combinations of the weights, one in each row, that the data does not determine."""
        drifts = abs(combinations @ self.directions)
        sizes = abs(combinations) @ abs(self.directions)
        return (drifts > _NEGLIGIBLE * sizes).sum(axis=1) > 0

    def determined_among(self, places: Array) -> sparse.csr_array:
        """A basis of the combinations of the weights at some places that the data determines, one in each row."""
        is_free = abs(self.directions[places]).sum(axis=1) > 0
        free = places[is_free]
        own = self.directions[:, np.unique(self.directions[free].indices)].toarray() * self.lengths[:, None]
        axes, sizes, _ = np.linalg.svd(own[free] / norms(own))
        contrasts = axes[:, np.count_nonzero(sizes > _NEGLIGIBLE) :].T * self.lengths[free]
        weights = sparse.eye_array(len(self.lengths), format="csr")
        return sparse.vstack(
            [weights[places[~is_free]], sparse.csr_array(contrasts) @ weights[free]], format="csr"
        )
