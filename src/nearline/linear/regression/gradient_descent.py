"""Gradient descent on J = ½ Σ ω (f(x) − y)².

With a step given, it is the textbook's w ← w − α∇J on each batch. Without one it works on standardised
features, where one step suits them all, and reaches the direct solution:

- on the full batch it takes the best step along each gradient, with the best momentum (conjugate gradients);
- on smaller batches it takes the largest safe step, and subtracts the batch's gradient at the start of the
  epoch in exchange for the full one (SVRG), so that the noise dies away at the solution.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from nearline.linear.numerics.extended import norms
from nearline.linear.summary.rank import ROUNDOFF
from nearline.linear.summary.summarise import Sample
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import NearlineError
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.parallel.parts import Parts

_POWER_STEPS = 20
# Noisy batches may raise the loss for a while. This many times the starting loss is divergence.
_RUNAWAY = 100


class Moments(NamedTuple):
    """The weight of the rows so far, and the mean and centred length of each of [features | target]."""

    weight: float
    means: Array
    lengths: Array

    def merge(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.means - self.means
        if not (self.weight and other.weight):
            return self if self.weight else other
        between = np.abs(gap) * np.sqrt(self.weight * (other.weight / weight))
        return Moments(
            weight,
            self.means + gap * (other.weight / weight),
            np.hypot(np.hypot(self.lengths, other.lengths), between),
        )


def survey(samples: Parts[Sample]) -> tuple[int, Moments]:
    """The number of rows, which must be finite, and their moments."""
    return samples.map_reduce(_survey, lambda a, b: (a[0] + b[0], a[1].merge(b[1])))


@np.errstate(over="ignore", invalid="ignore")
def _survey(sample: Sample) -> tuple[int, Moments]:
    sample.design.check_finite()
    total = Moments(0.0, np.zeros(sample.design.width + 1), np.zeros(sample.design.width + 1))
    for span in sample.design.chunks(expanded=True):
        values, weights = sample.values(span), sample.weights_of(span)
        if weight := weights.sum():
            origin = values[np.argmax(weights)].copy()
            values -= origin
            offset = weights / weight @ values
            spreads = norms((values - offset) * np.sqrt(weights / weight)[:, None])
            lengths = spreads * np.sqrt(weight)
            if not np.isfinite(lengths).all() or (spreads[lengths == 0] > 0).any():
                raise NearlineError(
                    "the weighted data is beyond the range of float64; scale X, y or sample_weight"
                )
            total = total.merge(Moments(weight, origin + offset, lengths))
    return sample.design.count, total


class Units(NamedTuple):
    """The columns z = [(φ − origin)·scales, constant], and the target (y − level) / unit."""

    origin: Array
    scales: Array
    constant: float
    level: float = 0.0
    unit: float = 1.0

    def chunks(self, sample: Sample, order: Array | None = None) -> Iterator[tuple[Array, Array, Array]]:
        """Columns, targets and weights."""
        for span in sample.design.chunks(expanded=True):
            which = span if order is None else order[span]
            features = sample.design.features(which)
            z = np.full((len(features), len(self.origin) + 1), self.constant)
            np.multiply(np.subtract(features, self.origin, out=z[:, :-1]), self.scales, out=z[:, :-1])
            yield z, (sample.targets[which, 0] - self.level) / self.unit, sample.weights_of(which)

    @np.errstate(over="ignore", invalid="ignore")
    def sums(self, w: Array, with_targets: bool, sample: Sample) -> Array:
        """[∇J, J] over one part."""
        sums = np.zeros(len(w) + 1)
        for z, y, weights in self.chunks(sample):
            residuals = z @ w - y * with_targets
            sums += np.append((weights * residuals) @ z, weights @ residuals**2 / 2)
        return sums

    @np.errstate(over="ignore", invalid="ignore")
    def squares(self, sample: Sample) -> tuple[float, float]:
        """The sum and the largest of the rows' weighted squared lengths."""
        total = largest = 0.0
        for z, _, weights in self.chunks(sample):
            squares = weights * (z**2).sum(axis=1)
            total, largest = total + squares.sum(), max(largest, squares.max())
        return total, largest


class _Baton(NamedTuple):
    """What one part hands to the next in an epoch."""

    w: Array
    pending: Array
    seen: int


Seed = tuple[int, int] | None  # of the order of an epoch's rows; None takes them as they come


class Objective:
    """J in some `Units`, over `count` rows of total weight `weight`."""

    def __init__(
        self,
        samples: Parts[Sample],
        count: int,
        weight: float,
        seen: Moments,
        intercept: bool,
        standardise: bool,
    ) -> None:
        self.samples, self.count, self.weight, root = samples, count, weight, np.sqrt(seen.weight)
        sizes = (seen.lengths if intercept else np.hypot(seen.lengths, seen.means * root)) / root
        sizes[sizes <= 2 * ROUNDOFF * np.abs(seen.means)] = 0
        self.means, self.sizes = seen.means * intercept, sizes
        self.inverse_sizes = np.divide(1, sizes[:-1], out=np.zeros(len(sizes) - 1), where=sizes[:-1] > 0)
        self.standard = Units(
            self.means[:-1], self.inverse_sizes, float(intercept), self.means[-1], sizes[-1] or 1.0
        )
        as_given = Units(np.zeros(len(sizes) - 1), np.ones(len(sizes) - 1), float(intercept))
        self.units = self.standard if standardise else as_given

    def evaluate(self, w: Array, with_targets: bool = True) -> tuple[float, Array]:
        """J and ∇J. Without the targets they are ½ wᵀHw and Hw, for the Hessian H."""
        sums = self.samples.map_reduce(partial(self.units.sums, w, with_targets), np.add)
        return sums[-1], sums[:-1]

    def is_flat(self, w: Array, gradient: Array, tol: float) -> bool:
        """Whether the gradient at `w` is no longer than `tol` in standard units.

        In other units it may have underflowed or cancelled, so one that seems short enough is computed again.
        """
        if not self._slope(gradient, self.units) <= tol:
            return False
        if self.units is self.standard:
            return True
        level = w[-1] + w[:-1] @ self.standard.origin - self.standard.level
        standard_w = np.append(w[:-1] * self.sizes[:-1], level) / self.standard.unit
        sums = self.samples.map_reduce(partial(self.standard.sums, standard_w, True), np.add)
        return self._slope(sums[:-1], self.standard) <= tol

    def _slope(self, gradient: Array, units: Units) -> float:
        """The length of a gradient in standard units, where that of a model that knows nothing is about 1."""
        mean_gradient = gradient / self.weight
        by_feature = mean_gradient[:-1]
        if units is not self.standard:
            by_feature = (by_feature - self.means[:-1] * mean_gradient[-1]) * self.inverse_sizes
        target_size = self.sizes[-1] or abs(self.means[-1]) or 1
        return float(np.hypot.reduce(by_feature, initial=abs(mean_gradient[-1])) * units.unit / target_size)

    def curvatures(self, batch_size: int) -> tuple[float, float]:
        """The Hessian's largest eigenvalue by power iteration, and a bound on that of any batch."""
        vector, largest = np.cos(np.arange(len(self.means)) ** 2.0) + 1, 0.0
        for _ in range(_POWER_STEPS):
            vector = self.evaluate(vector / (norms(vector[:, None])[0] or 1), with_targets=False)[1]
            largest = float(norms(vector[:, None])[0])
        trace, heaviest = self.samples.map_reduce(
            self.units.squares, lambda a, b: (a[0] + b[0], max(a[1], b[1]))
        )
        return largest, min(trace, batch_size * heaviest)

    def epoch(self, w: Array, step: float, batch_size: int, seed: Seed, anchor: Array | None = None) -> Array:
        """One update for each batch. With the gradient at `w` as `anchor`, they are variance-reduced."""
        units, count, reduced = self.units, self.count, anchor is not None
        drift = np.zeros(len(w)) if anchor is None else anchor / count

        def leg(sample: Sample, baton: _Baton) -> _Baton:
            moving, pending, seen = baton.w.copy(), baton.pending.copy(), baton.seen
            order = seed and np.random.default_rng([*seed, seen]).permutation(sample.design.count)
            for z, y, weights in units.chunks(sample, order):
                rows = frozen(z), frozen(y * (not reduced)), weights, frozen(drift)
                _update(*rows, step, batch_size, seen, count - seen, moving, pending)
                seen += len(z)
            return _Baton(moving, pending, seen)

        moved = self.samples.reduce_in_order(
            leg, _Baton(np.zeros(len(w)) if reduced else w, np.zeros(len(w)), 0)
        ).w
        return w + moved if reduced else moved


@kernel
def _update(
    z: Array,
    y: Array,
    weights: Array,
    drift: Array,
    step: float,
    batch_size: int,
    seen: int,
    left: int,
    w: Array,
    pending: Array,
) -> None:
    """`pending` is the gradient of the batch so far, which may have begun in the chunk before."""
    for i in range(len(z)):
        row, score = z[i], 0.0
        for j in range(len(w)):
            score += row[j] * w[j]
        error = (score - y[i]) * weights[i]
        for j in range(len(w)):
            pending[j] += error * row[j] + drift[j]
        if (seen + i + 1) % batch_size == 0 or i + 1 == left:
            for j in range(len(w)):
                w[j], pending[j] = w[j] - step * pending[j], 0.0


class Epoch(NamedTuple):
    """The state after an epoch."""

    w: Array
    loss: float
    gradient: Array


def textbook(
    objective: Objective, w: Array, step: float, batch_size: int, seeds: Iterator[Seed]
) -> Iterator[Epoch]:
    """Fixed steps. Raises if they diverge."""
    is_full = batch_size >= objective.count
    loss, gradient = objective.evaluate(w)
    scale = max(loss, objective.evaluate(np.zeros(len(w)))[0])
    for seed in seeds:
        w = w - step * gradient if is_full else objective.epoch(w, step, batch_size, seed)
        before, (loss, gradient) = loss, objective.evaluate(w)
        # On the full batch a stable step never raises the loss.
        if not loss <= (before + 1e-12 * scale if is_full else _RUNAWAY * scale):
            largest, bound = objective.curvatures(batch_size)
            stable = 1 / (largest if is_full else bound)
            if not step <= stable:
                raise NearlineError(
                    f"gradient descent diverged with learning_rate={step:g}: "
                    f"the loss rose from {before:.3g} to {loss:.3g}; "
                    f'learning_rate={stable:.3g} is stable, and "auto" also adapts to the units'
                )
        yield Epoch(w, loss, gradient)


def conjugate(objective: Objective, w: Array, damping: float = 1.0) -> Iterator[Epoch]:
    """Exact steps along conjugate directions (Polak and Ribière)."""
    # Slopes are for a unit of weight, so that their products neither overflow nor underflow.
    slopes: Array = objective.evaluate(w)[1] / objective.weight
    direction = -slopes
    while True:
        curvature = 2 * objective.evaluate(direction, with_targets=False)[0] / objective.weight
        if curvature > 0:
            w = w - damping * (slopes @ direction) / curvature * direction
        loss, gradient = objective.evaluate(w)
        before = slopes
        slopes = gradient / objective.weight
        momentum = max(0.0, float(slopes @ (slopes - before) / (before @ before))) if before.any() else 0.0
        direction = momentum * direction - slopes
        yield Epoch(w, loss, gradient)


def variance_reduced(
    objective: Objective, w: Array, batch_size: int, seeds: Iterator[Seed], damping: float = 1.0
) -> Iterator[Epoch]:
    """SVRG. An epoch that raises the loss is undone, and the step halved."""
    largest, heaviest = objective.curvatures(1)
    step = damping / ((largest * (batch_size - 1) / objective.count + heaviest) or 1.0)
    state = Epoch(w, *objective.evaluate(w))
    for seed in seeds:
        w = objective.epoch(state.w, step, batch_size, seed, state.gradient)
        trial = Epoch(w, *objective.evaluate(w))
        state, step = (trial, step) if trial.loss <= state.loss * (1 + 1e-9) else (state, step / 2)
        yield state
