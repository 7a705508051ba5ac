"""The loss J = ½ Σ ω (f(x) − y)² that gradient descent minimises: its value, gradient and curvature, and an epoch.

The parameters w are the weights and then the intercept, in some `Scaling` of the columns and the target. Each method of
`Objective` is one pass over the rows, or a few, and the rows may come in parts.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from nearline.linear.design.plane import Plane
from nearline.linear.numerics.extended import ROUNDOFF, norm
from nearline.linear.regression.moments import CountedMoments, Moments
from nearline.linear.summary.observations import Observations
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.parallel.parts import Parts

_POWER_STEPS = 20  # a step size needs the largest eigenvalue only roughly

ShuffleSeed: TypeAlias = (
    tuple[int, int] | None
)  # of the order of an epoch's rows; None takes them as they come


class _ScaledChunk(NamedTuple):
    """Some rows in the units of a `Scaling`."""

    z: Array
    y: Array
    weights: Array


class _RowSquares(NamedTuple):
    """The sum and the largest of the rows' weighted squared lengths."""

    total: float
    largest: float

    def merge(self, other: "_RowSquares") -> "_RowSquares":
        return _RowSquares(self.total + other.total, max(self.largest, other.largest))


class Scaling(NamedTuple):
    """The units of a descent: columns z = [(φ − origin)·scales, constant], and the target (y − level) / unit."""

    origin: Array
    scales: Array
    constant: float  # 1 with an intercept, and 0 without
    level: float = 0.0
    unit: float = 1.0

    def parameters_of(self, plane: Plane) -> Array:
        """The w of a plane with one output. A column whose scale is 0 gets no weight."""
        (weights,) = plane.weights
        scaled = np.divide(weights, self.scales, out=np.zeros(len(weights)), where=self.scales > 0)
        level = plane.levels[0] + weights @ (self.origin - plane.origin) - self.level
        return np.append(scaled, level) / self.unit

    def chunks(self, observations: Observations, order: Array | None = None) -> Iterator[_ScaledChunk]:
        """The rows in these units, a chunk at a time, as they come or in the given order."""
        for span in observations.design.chunks(expanded=True):
            which = span if order is None else order[span]
            features = observations.design.features(which)
            z = np.full((len(features), len(self.origin) + 1), self.constant)
            np.multiply(np.subtract(features, self.origin, out=z[:, :-1]), self.scales, out=z[:, :-1])
            y = (observations.targets[which, 0] - self.level) / self.unit
            yield _ScaledChunk(z, y, observations.weights_of(which))

    @np.errstate(over="ignore", invalid="ignore")
    def gradient_and_loss(self, w: Array, observations: Observations, *, with_targets: bool) -> Array:
        """[∇J, J] over one part of the rows."""
        sums = np.zeros(len(w) + 1)
        for z, y, weights in self.chunks(observations):
            residuals = z @ w - y if with_targets else z @ w
            sums += np.append((weights * residuals) @ z, weights @ residuals**2 / 2)
        return sums

    @np.errstate(over="ignore", invalid="ignore")
    def row_squares(self, observations: Observations) -> _RowSquares:
        """The weighted squared lengths of the rows of one part."""
        found = _RowSquares(0.0, 0.0)
        for chunk in self.chunks(observations):
            squares = chunk.weights * (chunk.z**2).sum(axis=1)
            found = found.merge(_RowSquares(squares.sum(), squares.max()))
        return found


class Iterate(NamedTuple):
    """A point of a descent, with the loss and its gradient there."""

    w: Array
    loss: float
    gradient: Array


class Curvatures(NamedTuple):
    """Largest eigenvalues of the Hessian, which limit the step."""

    of_all_rows: float
    of_any_batch: float  # an upper bound


class _BatchRule(NamedTuple):
    """How an epoch updates w."""

    step: float
    batch_size: int
    rows: int  # in the epoch, whose last batch may be short
    drift: Array  # is added to the gradient of each row


class _EpochState(NamedTuple):
    """What each chunk of rows hands to the next in an epoch."""

    w: Array
    pending: Array  # the gradient of the batch so far, which may have begun in the chunk before
    rows_done: int


class Objective:
    """The loss over some rows, in standard units or in the user's.

    `own` describes these rows. The standard units come from `seen`, which also counts the rows of earlier calls.
    """

    def __init__(
        self,
        parts: Parts[Observations],
        own: CountedMoments,
        seen: Moments,
        *,
        intercept: bool,
        standardise: bool,
    ) -> None:
        self._parts = parts
        self.count = own.rows
        self.weight = own.moments.weight
        root = np.sqrt(seen.weight)
        sizes = (seen.lengths if intercept else np.hypot(seen.lengths, seen.means * root)) / root
        sizes[sizes <= 2 * ROUNDOFF * np.abs(seen.means)] = 0  # no more than the rounding of the data
        width = len(sizes) - 1
        self._sizes = sizes
        self._means = seen.means * float(intercept)
        self._standard = Scaling(
            origin=self._means[:-1],
            scales=np.divide(1, sizes[:-1], out=np.zeros(width), where=sizes[:-1] > 0),
            constant=float(intercept),
            level=self._means[-1],
            unit=sizes[-1] or 1.0,
        )
        as_given = Scaling(np.zeros(width), np.ones(width), float(intercept))
        self.scaling = self._standard if standardise else as_given

    def at(self, w: Array) -> Iterate:
        """The loss and its gradient at `w`."""
        return self._evaluate(self.scaling, w, with_targets=True)

    def quadratic_part(self, w: Array) -> Iterate:
        """The loss and its gradient as if all targets were 0. They are ½ wᵀHw and Hw, for the Hessian H."""
        return self._evaluate(self.scaling, w, with_targets=False)

    def _evaluate(self, scaling: Scaling, w: Array, *, with_targets: bool) -> Iterate:
        sums = self._parts.map_reduce(
            partial(scaling.gradient_and_loss, w, with_targets=with_targets), np.add
        )
        return Iterate(w, sums[-1], sums[:-1])

    def is_flat(self, iterate: Iterate, tol: float) -> bool:
        """Whether the gradient is no longer than `tol` in standard units.

        In other units it may have underflowed or cancelled, so one that seems short enough is computed again.
        """
        standard = self._standard
        if not self._slope(iterate.gradient, self.scaling) <= tol:
            return False
        if self.scaling is standard:
            return True
        w = iterate.w
        level = w[-1] + w[:-1] @ standard.origin - standard.level
        standard_w = np.append(w[:-1] * self._sizes[:-1], level) / standard.unit
        return self._slope(self._evaluate(standard, standard_w, with_targets=True).gradient, standard) <= tol

    def _slope(self, gradient: Array, scaling: Scaling) -> float:
        """The length of a gradient in standard units, where that of a model that knows nothing is about 1."""
        mean_gradient = gradient / self.weight
        by_feature = mean_gradient[:-1]
        if scaling is not self._standard:
            by_feature = (by_feature - self._standard.origin * mean_gradient[-1]) * self._standard.scales
        target_size = self._sizes[-1] or abs(self._means[-1]) or 1
        return float(np.hypot.reduce(by_feature, initial=abs(mean_gradient[-1])) * scaling.unit / target_size)

    def curvatures(self, batch_size: int) -> Curvatures:
        """The Hessian's largest eigenvalue by power iteration, and a bound on that of any batch."""
        vector = np.cos(np.arange(len(self._means)) ** 2.0) + 1
        for _ in range(_POWER_STEPS):
            vector = self.quadratic_part(vector / (norm(vector) or 1)).gradient
        squares = self._parts.map_reduce(self.scaling.row_squares, _RowSquares.merge)
        return Curvatures(float(norm(vector)), min(squares.total, batch_size * squares.largest))

    def epoch(self, w: Array, step: float, batch_size: int, seed: ShuffleSeed) -> Array:
        """The parameters after one update from `w` for each batch."""
        rule = _BatchRule(step, batch_size, self.count, np.zeros(len(w)))
        return self._run_batches(w, rule, seed, with_targets=True)

    def variance_reduced_epoch(
        self, start: Iterate, step: float, batch_size: int, seed: ShuffleSeed
    ) -> Array:
        """The parameters after an epoch in which each row's gradient at `start` is replaced by the mean one.

        The targets cancel in that difference, so the epoch works on the change of w, as if they were 0.
        """
        rule = _BatchRule(step, batch_size, self.count, start.gradient / self.count)
        return start.w + self._run_batches(np.zeros(len(start.w)), rule, seed, with_targets=False)

    def _run_batches(self, w: Array, rule: _BatchRule, seed: ShuffleSeed, *, with_targets: bool) -> Array:
        run_part = partial(_run_part, self.scaling, rule, seed, with_targets=with_targets)
        return self._parts.reduce_in_order(run_part, _EpochState(w, np.zeros(len(w)), 0)).w


def _run_part(
    scaling: Scaling,
    rule: _BatchRule,
    seed: ShuffleSeed,
    observations: Observations,
    state: _EpochState,
    *,
    with_targets: bool,
) -> _EpochState:
    """The state of an epoch after one more part of the rows. The state that is given stays as it was."""
    state = _EpochState(state.w.copy(), state.pending.copy(), state.rows_done)
    rule = rule._replace(drift=frozen(rule.drift))
    order = None
    if seed is not None:
        order = np.random.default_rng([*seed, state.rows_done]).permutation(observations.design.count)
    for z, y, weights in scaling.chunks(observations, order):
        targets = y if with_targets else np.zeros(len(y))
        _update(_ScaledChunk(frozen(z), frozen(targets), weights), rule, state)
        state = _EpochState(state.w, state.pending, state.rows_done + len(z))
    return state


@kernel
def _update(chunk: _ScaledChunk, rule: _BatchRule, state: _EpochState) -> None:
    """Add each row's gradient to the pending one, and take a step at the end of each batch."""
    w = state.w
    pending = state.pending
    for i in range(len(chunk.z)):
        row = chunk.z[i]
        score = 0.0
        for j in range(len(w)):
            score += row[j] * w[j]
        error = (score - chunk.y[i]) * chunk.weights[i]
        for j in range(len(w)):
            pending[j] += error * row[j] + rule.drift[j]
        done = state.rows_done + i + 1
        if done % rule.batch_size == 0 or done == rule.rows:
            for j in range(len(w)):
                w[j] -= rule.step * pending[j]
                pending[j] = 0.0
