"""The input of a fit: rows with their targets, weights and groups."""

from typing import NamedTuple

import numpy as np

from nearline.linear.design.design import Design
from nearline.runtime.arrays import Array, frozen


class Observations(NamedTuple):
    """Rows with their targets, and optionally their weights and the numbers of their groups."""

    design: Design
    targets: Array  # (rows, targets)
    weights: Array | None = None
    groups: Array | None = None
    group_count: int = 1

    def weights_of(self, which: slice | Array) -> Array:
        """The weights of some rows, which are 1 if none were given."""
        return frozen(np.ones(len(self.targets[which])) if self.weights is None else self.weights[which])

    def values(self, which: slice | Array) -> Array:
        """A new array of [features | targets] for some rows."""
        return np.hstack([self.design.features(which), self.targets[which]])

    def members(self) -> list[Array]:
        """The numbers of the rows in each group, rising."""
        assert self.groups is not None
        small = self.groups.astype(np.min_scalar_type(self.group_count))  # narrow keys sort by radix
        ends = np.bincount(small, minlength=self.group_count).cumsum()
        return np.split(np.argsort(small, kind="stable"), ends[:-1])

    def take(self, rows: Array) -> "Observations":
        """Some of the rows, as one group."""
        design = Design(self.design.X[rows], self.design.expansion, self.design.threads)
        return Observations(design, self.targets[rows], None if self.weights is None else self.weights[rows])
