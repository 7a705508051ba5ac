"""The perceptron's kernels: take a row with y (w·x + b) ≤ 0, and set w ← w + η y x and b ← b + η y.

A *learner* is one class against the rest. All the learners of a batch see each row while it is in the cache.

Penalties and averaging touch no more weights than the row does:

- w is kept as scale·v, so that the L2 penalty only shrinks `scale`;
- the L1 penalty that a weight is due is applied when a row next uses it (Tsuruoka, Tsujii and Ananiadou, 2009);
- the sum of w over all steps is scale_sum·v − lag, where each change of v adds itself times scale_sum to `lag`.

A row's class cannot be predicted by the processor, so the loops turn conditions into numbers in place of branching.
"""

import numpy as np

from nearline.linear.perceptron.rows import PerceptronRows
from nearline.linear.perceptron.state import (
    CONVERGED,
    LEARNING,
    LOG_BIAS,
    LOG_LABEL,
    LOG_ROW,
    LOG_STEP,
    LOG_WEIGHTS,
    LOSS,
    MISTAKES,
    RANDOM_MISTAKE,
    SHUFFLED,
    STALLED,
    LearnerBatch,
    PerceptronSettings,
    WeightedLabels,
)
from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, kernel, outline
from nearline.runtime.simd import prefetch

_AHEAD = 12  # rows between a prefetch and its use
_SMALLEST_SCALE = 1e-3  # below it, scale_sum·v − lag would cancel more than three digits


@kernel
def sweep(
    rows: PerceptronRows,
    places: Array,
    numbers: Array,
    labels: WeightedLabels,
    settings: PerceptronSettings,
    batch: LearnerBatch,
    learn: bool,
) -> None:
    """Show the learners the rows numbered `numbers`, which lie at `places`. Unless they `learn`, only count."""
    is_penalised = settings.l1_step != 0 or settings.decay < 1
    is_textbook = not (is_penalised or settings.averages or settings.log_stride or len(labels.weights))
    if is_textbook and learn and len(batch.learners) == 1 and batch.learners[0].status == LEARNING:
        _sweep_one_learner(rows, places, numbers, labels.labels, settings, batch)
        return
    for position in range(len(numbers)):
        i = places[position]
        number = numbers[position]
        ahead = min(position + _AHEAD, len(numbers) - 1)
        rows.fetch(places[ahead])
        prefetch(labels.labels, numbers[ahead])
        weight = labels.weights[number] if len(labels.weights) else 1.0
        for c in range(len(batch.learners)):
            learner = batch.learners[c]
            v = batch.v[c]
            if learner.status != LEARNING:
                continue
            if settings.l1_step:
                for entry in range(rows.entries(i)):
                    _apply_l1(settings, batch, c, rows.column(i, entry))
            is_positive = labels.labels[number] == learner.label
            signed_weight = weight * (learner.positive_weight if is_positive else -learner.negative_weight)
            margin = (rows.score(i, v) * learner.scale + learner.bias) * (2 * is_positive - 1)
            is_mistake = not margin > 0 and signed_weight != 0
            learner.mistakes += is_mistake
            learner.loss += margin * (0.0 - is_mistake)  # NaN if any score is not finite
            if not learn:
                continue
            if settings.decay < 1:
                learner.scale *= settings.decay
                if learner.scale < _SMALLEST_SCALE:
                    _rescale(settings, batch, c)
            if is_mistake:
                step = settings.rate * signed_weight
                rows.move(i, step / learner.scale, v)
                learner.bias += step * settings.has_bias
                learner.updates += 1
                if settings.averages:
                    rows.move(i, step / learner.scale * learner.scale_sum, batch.lag[c])
                if settings.log_stride and learner.steps // settings.log_stride != learner.logged_stride:
                    _log(settings, batch, c, number)
            learner.steps += 1
            learner.l1_total += settings.l1_step
            learner.scale_sum += learner.scale
            learner.bias_sum += learner.bias


@inline
def _sweep_one_learner(
    rows: PerceptronRows,
    places: Array,
    numbers: Array,
    labels: Array,
    settings: PerceptronSettings,
    batch: LearnerBatch,
) -> None:
    """Train one learner with no options. Its state fits in registers, so it runs at the speed of memory."""
    learner = batch.learners[0]
    w = batch.v[0]
    label = learner.label
    bias = learner.bias
    loss = learner.loss
    mistakes = 0
    for position in range(len(numbers)):
        i = places[position]
        ahead = min(position + _AHEAD, len(numbers) - 1)
        rows.fetch(places[ahead])
        prefetch(labels, numbers[ahead])
        is_positive = labels[numbers[position]] == label
        margin = (rows.score(i, w) + bias) * (2 * is_positive - 1)
        loss += margin * 0.0  # NaN if the score is not finite
        if not margin > 0:
            signed_weight = learner.positive_weight if is_positive else -learner.negative_weight
            if signed_weight:
                step = settings.rate * signed_weight
                rows.move(i, step, w)
                bias += step * settings.has_bias
                loss -= margin
                mistakes += 1
    learner.bias = bias
    learner.loss = loss
    learner.mistakes += mistakes
    learner.updates += mistakes
    learner.steps += len(numbers)


@inline
def _apply_l1(settings: PerceptronSettings, batch: LearnerBatch, c: int, j: int) -> None:
    """Move weight j of learner c towards 0 by the penalty that it is due, and no further. A j of −1 is no weight."""
    if j >= 0:
        learner = batch.learners[c]
        before = batch.v[c, j]
        if before > 0:
            batch.v[c, j] = max(0.0, before - (learner.l1_total + batch.l1_applied[c, j]) / learner.scale)
        elif before < 0:
            batch.v[c, j] = min(0.0, before + (learner.l1_total - batch.l1_applied[c, j]) / learner.scale)
        batch.l1_applied[c, j] += learner.scale * (batch.v[c, j] - before)
        if settings.averages:  # the change was due at the end of the step before
            batch.lag[c, j] += (batch.v[c, j] - before) * (learner.scale_sum - learner.scale)


@outline
def _rescale(settings: PerceptronSettings, batch: LearnerBatch, c: int) -> None:
    """Multiply the scale of learner c into its v, which changes neither its w nor the sum of w."""
    learner = batch.learners[c]
    for j in range(batch.v.shape[1]):
        if settings.averages:
            batch.lag[c, j] -= learner.scale_sum * batch.v[c, j]
        batch.v[c, j] *= learner.scale
    learner.scale = 1.0
    learner.scale_sum = 0.0


@outline
def _log(settings: PerceptronSettings, batch: LearnerBatch, c: int, row: int) -> None:
    """Add to the log the plane of learner c, just after an update on this row."""
    learner = batch.learners[c]
    entry = batch.log[batch.log_length[0]]
    entry[LOG_LABEL] = learner.label
    entry[LOG_STEP] = learner.steps
    entry[LOG_ROW] = row
    entry[LOG_BIAS] = learner.bias
    for j in range(len(entry) - LOG_WEIGHTS):
        entry[LOG_WEIGHTS + j] = batch.v[c, j] * learner.scale
    learner.logged_stride = learner.steps // settings.log_stride
    batch.log_length[0] += 1


@inline
def _draw(random: Array, below: int) -> np.int64:
    """A random number from 0 to `below` − 1, from the top 53 bits of the next word of SplitMix64."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    word = (random[0] ^ (random[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((word >> np.uint64(11)) * 2.0**-53 * below)


@kernel
def open_epoch(settings: PerceptronSettings, batch: LearnerBatch) -> None:
    """Choose the order of the rows. Drawing rows at random until one is wrong is drawing a mistake at random."""
    order = batch.order
    if settings.order == SHUFFLED:
        for i in range(len(order) - 1, 0, -1):
            other = _draw(batch.random, i + 1)
            order[i], order[other] = order[other], order[i]
    elif settings.order == RANDOM_MISTAKE:
        for i in range(len(order)):
            order[i] = _draw(batch.random, len(order))
    reset_counts(batch)


@kernel
def reset_counts(batch: LearnerBatch) -> None:
    """Set each learner's mistakes and loss to 0."""
    for c in range(len(batch.learners)):
        batch.learners[c].mistakes = 0
        batch.learners[c].loss = 0.0


@kernel
def close_epoch(settings: PerceptronSettings, batch: LearnerBatch, epoch: int, record: Array) -> int:
    """Add the epoch's mistakes and loss to `record`, and stop the learners that are done. Return how many go on."""
    going = 0
    for c in range(len(batch.learners)):
        learner = batch.learners[c]
        if learner.status != LEARNING:
            continue
        if settings.l1_step:
            for j in range(batch.v.shape[1]):
                _apply_l1(settings, batch, c, j)
        record[MISTAKES] += learner.mistakes
        record[LOSS] += learner.loss
        is_stale = learner.loss > learner.best_loss - settings.tolerance
        learner.stale_epochs = learner.stale_epochs + 1 if is_stale else 0
        learner.best_loss = min(learner.best_loss, learner.loss)
        has_overflowed = not learner.loss < np.inf
        has_stalled = learner.stale_epochs >= settings.stale_epochs and epoch + 1 >= settings.grace_epochs
        if learner.mistakes == 0:
            learner.status = CONVERGED
        elif has_overflowed or has_stalled:
            learner.status = STALLED
        else:
            going += 1
    return going


@kernel
def run_epochs(
    rows: PerceptronRows,
    every_row: Array,
    labels: WeightedLabels,
    settings: PerceptronSettings,
    batch: LearnerBatch,
    first: int,
    history: Array,
) -> int:
    """Run an epoch for each row of `history`, or until every learner has stopped. Return how many were run."""
    # Random draws may miss a mistake, so a second sweep counts them. One call serves both, and is compiled once.
    sweeps = 2 if settings.order == RANDOM_MISTAKE else 1
    for epoch in range(len(history)):
        open_epoch(settings, batch)
        for sweep_number in range(sweeps):
            learn = sweep_number == 0
            numbers = batch.order if learn else every_row
            reset_counts(batch)
            sweep(rows, numbers, numbers, labels, settings, batch, learn)
        if close_epoch(settings, batch, first + epoch, history[epoch]) == 0:
            return epoch + 1
    return len(history)
