"""Laplace's approximation to the posterior of the modes' coefficients.

With the prior variances in D² and the loss's curvature in G, the covariance is D (I + D G D)⁻¹ D. The matrix that is
factorised has no eigenvalue below 1, however the columns depend on each other, and a variance of 0 needs no care.
"""

import numpy as np

from nearline.linear.numerics.symmetric import inverse_root
from nearline.runtime.arrays import Array

# A mode is left at 0 if the data would settle less than this share of it, even without the other modes.
_LEAST_SETTLED = 0.02


class Posterior:
    """The covariance of the coefficients, for each bundle of outputs.

    Attributes
    ----------
    active : array
        The numbers of the modes whose coefficients are not held at 0.
    variances : array
        The prior variance of each of those.
    settled : array of shape (bundles, len(active))
        The share of each one's prior variance that the data have removed. It is that mode's degrees of freedom.
    """

    def __init__(
        self, curvatures: Array, dispersion: float, variances: Array, bundle_of_output: Array
    ) -> None:
        precisions = np.einsum("bii->bi", curvatures).max(axis=0) / dispersion
        self.active = np.flatnonzero(variances * precisions > _LEAST_SETTLED)
        self.variances = variances[self.active]
        self._modes = len(variances)
        self._bundle_of_output = bundle_of_output
        self._roots = [self._root(curvature, dispersion) for curvature in curvatures]
        self.settled = np.array([1 - np.einsum("ij,ij->i", root, root) for root in self._roots])

    def _root(self, curvature: Array, dispersion: float) -> Array:
        """The upper triangle U with U Uᵀ = (I + D G D)⁻¹."""
        if not len(self.active):
            return np.empty((0, 0))
        scales = np.sqrt(self.variances / dispersion)
        matrix = curvature.take(self.active, axis=0).take(self.active, axis=1)
        matrix *= scales
        matrix *= scales[:, None]
        matrix.flat[:: len(matrix) + 1] += 1
        return inverse_root(matrix)

    def times(self, vectors: Array) -> Array:
        """The covariance times a vector of the active modes for each output."""
        deviations = np.sqrt(self.variances)[:, None]
        products = deviations * vectors
        for bundle, root in enumerate(self._roots):
            outputs = self._bundle_of_output == bundle
            products[:, outputs] = root @ (root.T @ products[:, outputs])
        return deviations * products

    def variances_of(self, shapes: Array, modes: slice) -> Array:
        """The variance of each line of `shapes` times the coefficients of these modes, (lines, outputs)."""
        own = slice(*np.searchsorted(self.active, [modes.start, modes.stop]))
        scaled = shapes[:, self.active[own] - modes.start] * np.sqrt(self.variances[own])
        by_bundle = []
        for root in self._roots:
            block = root[own, own.start :]
            by_bundle.append(np.sum(scaled @ (block @ block.T) * scaled, axis=1))
        return np.maximum(np.transpose(by_bundle), 0)[:, self._bundle_of_output]
