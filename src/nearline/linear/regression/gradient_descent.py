"""Three kinds of gradient descent on J = ½ Σ ω (f(x) − y)². Each yields its state after every epoch, without end.

With a step given, it is the textbook's w ← w − α∇J on each batch. Without one it works on standardised
features, where one step suits them all, and reaches the direct solution:

- on the full batch it takes the best step along each gradient, with the best momentum (conjugate gradients);
- on smaller batches it takes the largest safe step, and subtracts the batch's gradient at the start of the
  epoch in exchange for the full one (SVRG), so that the noise dies away at the solution.
"""

from collections.abc import Iterator

import numpy as np

from nearline.linear.regression.objective import Iterate, Objective, ShuffleSeed
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError

# Noisy batches may raise the loss for a while. This many times the starting loss is divergence.
_RUNAWAY = 100
# A rise of the loss is put down to rounding up to this share of the starting loss, or for SVRG of the last one.
_FULL_BATCH_ROUNDING = 1e-12
_SVRG_ROUNDING = 1e-9


def with_fixed_step(
    objective: Objective, w: Array, step: float, batch_size: int, seeds: Iterator[ShuffleSeed]
) -> Iterator[Iterate]:
    """Descend by the textbook's update, and refuse a step that diverges."""
    is_full_batch = batch_size >= objective.count
    now = objective.at(w)
    starting_loss = max(now.loss, objective.at(np.zeros(len(w))).loss)
    for seed in seeds:
        before = now
        if is_full_batch:  # here a stable step never raises the loss
            now = objective.at(before.w - step * before.gradient)
            most_loss = before.loss + _FULL_BATCH_ROUNDING * starting_loss
        else:
            now = objective.at(objective.epoch(before.w, step, batch_size, seed))
            most_loss = _RUNAWAY * starting_loss
        if not now.loss <= most_loss:
            curvatures = objective.curvatures(batch_size)
            stable = 1 / (curvatures.of_all_rows if is_full_batch else curvatures.of_any_batch)
            if not step <= stable:
                raise DataError(
                    f"gradient descent diverged with learning_rate={step:g}: "
                    f"the loss rose from {before.loss:.3g} to {now.loss:.3g}; "
                    f'learning_rate={stable:.3g} is stable, and "auto" also adapts to the units'
                )
        yield now


def by_conjugate_gradients(objective: Objective, w: Array, damping: float) -> Iterator[Iterate]:
    """Descend along conjugate directions (Polak and Ribière), each time by `damping` times the best step."""
    # Slopes are for a unit of weight, so that their products neither overflow nor underflow.
    slopes: Array = objective.at(w).gradient / objective.weight
    direction = -slopes
    while True:
        curvature = 2 * objective.quadratic_part(direction).loss / objective.weight
        if curvature > 0:
            w = w - damping * (slopes @ direction) / curvature * direction
        now = objective.at(w)
        before = slopes
        slopes = now.gradient / objective.weight
        momentum = max(0.0, float(slopes @ (slopes - before) / (before @ before))) if before.any() else 0.0
        direction = momentum * direction - slopes
        yield now


def with_reduced_variance(
    objective: Objective, w: Array, batch_size: int, seeds: Iterator[ShuffleSeed], damping: float
) -> Iterator[Iterate]:
    """Descend by SVRG, from `damping` times the largest safe step. An epoch that raises the loss halves it instead."""
    curvatures = objective.curvatures(batch_size=1)
    expected_curvature = curvatures.of_all_rows * (batch_size - 1) / objective.count + curvatures.of_any_batch
    step = damping / (expected_curvature or 1.0)
    now = objective.at(w)
    for seed in seeds:
        trial = objective.at(objective.variance_reduced_epoch(now, step, batch_size, seed))
        if trial.loss <= now.loss * (1 + _SVRG_ROUNDING):
            now = trial
        else:
            step /= 2
        yield now
