"""Gradient descent on J = ½ Σ ω (f(x) − y)².

With a step given, it is the textbook's w ← w − α∇J on each batch. Without one it works on standardised
features, where one step suits them all, and reaches the direct solution:

- on the full batch it takes the best step along each gradient, with the best momentum (conjugate gradients);
- on smaller batches it takes the largest safe step, and subtracts the batch's gradient at the start of the
  epoch in exchange for the full one (SVRG), so that the noise dies away at the solution.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearline.linear.extended import norms
from nearline.linear.rank import ROUNDOFF
from nearline.linear.summarise import Sample
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.compile import kernel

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


def moments(sample: Sample) -> Moments:
    """Of all rows of the sample."""
    total = Moments(0.0, np.zeros(sample.design.width + 1), np.zeros(sample.design.width + 1))
    for span in sample.design.chunks(expanded=True):
        values, weights = sample.values(span), sample.weights_of(span)
        if weight := weights.sum():
            origin = values[np.argmax(weights)].copy()
            values -= origin
            offset = weights / weight @ values
            total = total.merge(
                Moments(weight, origin + offset, norms((values - offset) * np.sqrt(weights)[:, None]))
            )
    return total


class Objective:
    """J over the columns z = [(φ − origin)·scales, constant], for the target (y − level) / unit."""

    def __init__(self, sample: Sample, seen: Moments, intercept: bool, standardise: bool) -> None:
        self.sample, self.constant, root = sample, float(intercept), np.sqrt(seen.weight)
        sizes = (seen.lengths if intercept else np.hypot(seen.lengths, seen.means * root)) / root
        sizes[sizes <= 2 * ROUNDOFF * np.abs(seen.means)] = 0
        self.means, self.sizes = seen.means * intercept, sizes
        self.inverse_sizes = np.divide(1, sizes[:-1], out=np.zeros(len(sizes) - 1), where=sizes[:-1] > 0)
        self.origin, self.scales, self.level, self.unit = (
            np.zeros(len(sizes) - 1),
            np.ones(len(sizes) - 1),
            0.0,
            1.0,
        )
        if standardise:
            self.origin, self.scales = self.means[:-1], self.inverse_sizes
            self.level, self.unit = self.means[-1], sizes[-1] or 1.0
        self.weight = float(sample.design.count if sample.weights is None else sample.weights.sum())
        self.spans = sample.design.chunks(expanded=True)

    def parts(self, order: Array | None = None) -> Iterator[tuple[Array, Array, Array]]:
        """Columns, targets and weights, chunk by chunk."""
        for span in self.spans:
            which = span if order is None else order[span]
            features = self.sample.design.features(which)
            z = np.full((len(features), len(self.origin) + 1), self.constant)
            np.multiply(np.subtract(features, self.origin, out=z[:, :-1]), self.scales, out=z[:, :-1])
            yield z, (self.sample.targets[which, 0] - self.level) / self.unit, self.sample.weights_of(which)

    def evaluate(self, w: Array, with_targets: bool = True) -> tuple[float, Array]:
        """J and ∇J. Without the targets they are ½ wᵀHw and Hw, for the Hessian H."""
        loss, gradient = 0.0, np.zeros(len(w))
        for z, y, weights in self.parts():
            residuals = z @ w - y * with_targets
            loss, gradient = loss + weights @ residuals**2 / 2, gradient + (weights * residuals) @ z
        return loss, gradient

    def slope(self, gradient: Array) -> float:
        """The length of the gradient in standard units, where that of a model that knows nothing is about 1."""
        moved = (self.origin - self.means[:-1]) * gradient[-1]
        raw = np.divide(gradient[:-1], self.scales, out=np.zeros(len(moved)), where=self.scales > 0) + moved
        standard = np.append(raw * self.inverse_sizes, gradient[-1]) * (
            self.unit / (self.sizes[-1] or abs(self.means[-1]) or 1)
        )
        return float(np.linalg.norm(standard) / self.weight)

    def curvatures(self, batch_size: int) -> tuple[float, float]:
        """The Hessian's largest eigenvalue by power iteration, and a bound on that of any batch."""
        vector, largest, trace, heaviest = np.cos(np.arange(len(self.origin) + 1.0) ** 2) + 1, 0.0, 0.0, 0.0
        for _ in range(_POWER_STEPS):
            vector = self.evaluate(vector / (norms(vector[:, None])[0] or 1), with_targets=False)[1]
            largest = float(norms(vector[:, None])[0])
        for z, _, weights in self.parts():
            squares = weights * (z**2).sum(axis=1)
            trace, heaviest = trace + squares.sum(), max(heaviest, squares.max())
        return largest, min(trace, batch_size * heaviest)

    def epoch(
        self, w: Array, step: float, batch_size: int, order: Array | None, anchor: Array | None = None
    ) -> Array:
        """One update for each batch. With the gradient at `w` as `anchor`, they are variance-reduced."""
        reduced = anchor is not None
        moving, pending, seen = np.zeros(len(w)) if reduced else w.copy(), np.zeros(len(w)), 0
        drift = frozen(np.zeros(len(w)) if anchor is None else anchor / self.sample.design.count)
        for z, y, weights in self.parts(order):
            left = self.sample.design.count - seen
            _update(
                frozen(z),
                frozen(y * (not reduced)),
                weights,
                drift,
                step,
                batch_size,
                seen,
                left,
                moving,
                pending,
            )
            seen += len(z)
        return w + moving if reduced else moving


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
    objective: Objective, w: Array, step: float, batch_size: int, orders: Iterator[Array | None]
) -> Iterator[Epoch]:
    """Fixed steps. Raises if they diverge."""
    is_full = batch_size >= objective.sample.design.count
    loss, gradient = objective.evaluate(w)
    scale = max(loss, objective.evaluate(np.zeros(len(w)))[0])
    for order in orders:
        w = w - step * gradient if is_full else objective.epoch(w, step, batch_size, order)
        before, (loss, gradient) = loss, objective.evaluate(w)
        # On the full batch a stable step never raises the loss.
        if not loss <= (before + 1e-12 * scale if is_full else _RUNAWAY * scale):
            largest, bound = objective.curvatures(batch_size)
            stable = 1 / (largest if is_full else bound)
            if not step <= stable:
                raise ValueError(
                    f"gradient descent diverged with learning_rate={step:g}: "
                    f"the loss rose from {before:.3g} to {loss:.3g}; "
                    f'learning_rate={stable:.3g} is stable, and "auto" also adapts to the units'
                )
        yield Epoch(w, loss, gradient)


def conjugate(objective: Objective, w: Array, damping: float = 1.0) -> Iterator[Epoch]:
    """Exact steps along conjugate directions (Polak and Ribière)."""
    gradient = objective.evaluate(w)[1]
    direction = -gradient
    while True:
        if (curvature := 2 * objective.evaluate(direction, with_targets=False)[0]) > 0:
            w = w - damping * (gradient @ direction) / curvature * direction
        before, (loss, gradient) = gradient, objective.evaluate(w)
        momentum = max(0.0, gradient @ (gradient - before) / (before @ before)) if before.any() else 0.0
        direction = momentum * direction - gradient
        yield Epoch(w, loss, gradient)


def variance_reduced(
    objective: Objective, w: Array, batch_size: int, orders: Iterator[Array | None], damping: float = 1.0
) -> Iterator[Epoch]:
    """SVRG. An epoch that raises the loss is undone, and the step halved."""
    largest, heaviest = objective.curvatures(1)
    step = damping / ((largest * (batch_size - 1) / objective.sample.design.count + heaviest) or 1.0)
    state = Epoch(w, *objective.evaluate(w))
    for order in orders:
        w = objective.epoch(state.w, step, batch_size, order, state.gradient)
        trial = Epoch(w, *objective.evaluate(w))
        state, step = (trial, step) if trial.loss <= state.loss * (1 + 1e-9) else (state, step / 2)
        yield state
