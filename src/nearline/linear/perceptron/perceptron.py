"""The perceptron's kernels: take a row with y (w·x + b) ≤ 0, and set w ← w + η y x and b ← b + η y.

A *learner* is one class against the rest. All the learners of a team see each row while it is in the cache.

Penalties and averaging touch no more weights than the row does:

- w is kept as scale·v, so that the L2 penalty only shrinks `scale`;
- the L1 penalty that a weight owes is collected when a row next uses it (Tsuruoka, Tsujii and Ananiadou, 2009);
- the sum of w over all steps is scale_sum·v − lag, where each change of v adds itself times scale_sum to `lag`.
"""

from typing import Any, NamedTuple

import numpy as np

from nearline.linear.perceptron.rows import Rows
from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, kernel, outline
from nearline.runtime.simd import prefetch

IN_ORDER, SHUFFLED, RANDOM_MISTAKE = range(3)
LEARNING, CONVERGED, STALLED = range(3)

_AHEAD = 12  # rows between a prefetch and its use
_SMALLEST_SCALE = 1e-3

LEARNER = np.dtype(
    [(name, np.int64) for name in ("label", "status", "steps", "updates", "mistakes", "stale", "logged")]
    + [(name, np.float64) for name in ("bias", "bias_sum", "scale", "scale_sum", "owed", "loss", "best_loss")]
    + [(name, np.float64) for name in ("positive_weight", "negative_weight")]
)


class Rule(NamedTuple):
    """The settings of a fit."""

    rate: float
    has_bias: bool
    order: int
    decay: float  # of w at each step, from the L2 penalty
    toll: float  # on |w| at each step, from the L1 penalty
    averages: bool
    tolerance: float  # the least fall in an epoch's loss that counts; −inf for no such rule
    stale_epochs: int  # how many epochs without such a fall stop a learner
    grace_epochs: int  # before which none is stopped that way
    log_stride: int  # log the first update in every so many steps; 0 for no log


class Team(NamedTuple):
    """Learners that share a pass over the rows."""

    learners: Array
    v: Array  # (learners, padded width), as are the next two where they are in use
    lag: Array
    paid: Array  # the signed L1 penalty that each weight has had
    order: Array
    random: Array  # the one word of a SplitMix64 generator
    log: Array  # rows of (learner, step, row, b, w…)
    logged: Array  # how many


class Truth(NamedTuple):
    labels: Array
    weights: Array  # empty where all are 1


@kernel
def sweep(
    rows: Rows, places: Array, numbers: Array, truth: Truth, rule: Rule, team: Team, learn: bool
) -> None:
    """Show the learners the rows numbered `numbers`, which lie at `places`. Unless they `learn`, only count."""
    is_textbook = not (rule.toll or rule.decay < 1 or rule.averages or rule.log_stride or len(truth.weights))
    if is_textbook and learn and len(team.learners) == 1 and team.learners[0].status == LEARNING:
        _sweep_alone(rows, places, numbers, truth.labels, rule, team)
        return
    for position in range(len(numbers)):
        i, number, ahead = places[position], numbers[position], min(position + _AHEAD, len(numbers) - 1)
        rows.fetch(places[ahead])
        prefetch(truth.labels, numbers[ahead])
        weight = truth.weights[number] if len(truth.weights) else 1.0
        for c in range(len(team.learners)):
            learner, v = team.learners[c], team.v[c]
            if learner.status != LEARNING:
                continue
            if rule.toll:
                for entry in range(rows.entries(i)):
                    _collect(rule, team, c, rows.column(i, entry))
            is_positive = truth.labels[number] == learner.label
            pull = weight * (learner.positive_weight if is_positive else -learner.negative_weight)
            margin = (rows.score(i, v) * learner.scale + learner.bias) * (2 * is_positive - 1)
            is_mistake = not margin > 0 and pull != 0
            learner.mistakes += is_mistake
            learner.loss += margin * (0.0 - is_mistake)  # NaN if any score is not finite
            if not learn:
                continue
            if rule.decay < 1:
                learner.scale *= rule.decay
                if learner.scale < _SMALLEST_SCALE:
                    _rescale(rule, team, c)
            if is_mistake:
                step = rule.rate * pull
                rows.move(i, step / learner.scale, v)
                learner.bias += step * rule.has_bias
                learner.updates += 1
                if rule.averages:
                    rows.move(i, step / learner.scale * learner.scale_sum, team.lag[c])
                if rule.log_stride and learner.steps // rule.log_stride != learner.logged:
                    _log(rule, team, c, number)
            learner.steps += 1
            learner.owed += rule.toll
            learner.scale_sum += learner.scale
            learner.bias_sum += learner.bias


@inline
def _sweep_alone(rows: Rows, places: Array, numbers: Array, labels: Array, rule: Rule, team: Team) -> None:
    """One learner with no options, whose state fits in registers: it then runs at the speed of memory."""
    learner, w = team.learners[0], team.v[0]
    label, bias, loss, mistakes = learner.label, learner.bias, learner.loss, 0
    for position in range(len(numbers)):
        i, ahead = places[position], min(position + _AHEAD, len(numbers) - 1)
        rows.fetch(places[ahead])
        prefetch(labels, numbers[ahead])
        is_positive = labels[numbers[position]] == label
        margin = (rows.score(i, w) + bias) * (2 * is_positive - 1)
        loss += margin * 0.0  # NaN if the score is not finite
        if not margin > 0 and (pull := learner.positive_weight if is_positive else -learner.negative_weight):
            rows.move(i, rule.rate * pull, w)
            bias, loss, mistakes = bias + rule.rate * pull * rule.has_bias, loss - margin, mistakes + 1
    learner.bias, learner.loss = bias, loss
    learner.mistakes += mistakes
    learner.updates += mistakes
    learner.steps += len(numbers)


@inline
def _collect(rule: Rule, team: Team, c: int, j: int) -> None:
    """Move weight j towards 0 by what it owes, and no further."""
    if j >= 0:
        learner, before = team.learners[c], team.v[c, j]
        if before > 0:
            team.v[c, j] = max(0.0, before - (learner.owed + team.paid[c, j]) / learner.scale)
        elif before < 0:
            team.v[c, j] = min(0.0, before + (learner.owed - team.paid[c, j]) / learner.scale)
        team.paid[c, j] += learner.scale * (team.v[c, j] - before)
        if rule.averages:  # the change was due at the end of the step before
            team.lag[c, j] += (team.v[c, j] - before) * (learner.scale_sum - learner.scale)


@outline
def _rescale(rule: Rule, team: Team, c: int) -> None:
    learner = team.learners[c]
    for j in range(team.v.shape[1]):
        if rule.averages:
            team.lag[c, j] -= learner.scale_sum * team.v[c, j]
        team.v[c, j] *= learner.scale
    learner.scale, learner.scale_sum = 1.0, 0.0


@outline
def _log(rule: Rule, team: Team, c: int, row: int) -> None:
    learner, entry = team.learners[c], team.log[team.logged[0]]
    entry[0], entry[1], entry[2], entry[3] = learner.label, learner.steps, row, learner.bias
    for j in range(len(entry) - 4):
        entry[4 + j] = team.v[c, j] * learner.scale
    learner.logged = learner.steps // rule.log_stride
    team.logged[0] += 1


@inline
def _draw(random: Array, below: int) -> Any:
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    word = (random[0] ^ (random[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((word >> np.uint64(11)) * 2.0**-53 * below)


@kernel
def open_epoch(rule: Rule, team: Team) -> None:
    """Choose the order of the rows. Drawing rows at random until one is wrong is drawing a mistake at random."""
    order = team.order
    if rule.order == SHUFFLED:
        for i in range(len(order) - 1, 0, -1):
            other = _draw(team.random, i + 1)
            order[i], order[other] = order[other], order[i]
    elif rule.order == RANDOM_MISTAKE:
        for i in range(len(order)):
            order[i] = _draw(team.random, len(order))
    reset_counts(team)


@kernel
def reset_counts(team: Team) -> None:
    for c in range(len(team.learners)):
        team.learners[c].mistakes, team.learners[c].loss = 0, 0.0


@kernel
def close_epoch(rule: Rule, team: Team, epoch: int, history: Array) -> int:
    """Add the epoch's mistakes and loss to `history`, and stop the learners that are done. Return how many go on."""
    going = 0
    for c in range(len(team.learners)):
        learner = team.learners[c]
        if learner.status != LEARNING:
            continue
        for j in range(team.v.shape[1] if rule.toll else 0):
            _collect(rule, team, c, j)
        history[0] += learner.mistakes
        history[1] += learner.loss
        learner.stale = learner.stale + 1 if learner.loss > learner.best_loss - rule.tolerance else 0
        learner.best_loss = min(learner.best_loss, learner.loss)
        if learner.mistakes == 0:
            learner.status = CONVERGED
        elif not learner.loss < np.inf or (
            learner.stale >= rule.stale_epochs and epoch + 1 >= rule.grace_epochs
        ):
            learner.status = STALLED
        going += learner.status == LEARNING
    return going


@kernel
def run_epochs(
    rows: Rows, every_row: Array, truth: Truth, rule: Rule, team: Team, first: int, history: Array
) -> int:
    """Run an epoch for each row of `history`, or until every learner has stopped. Return how many."""
    for epoch in range(len(history)):
        open_epoch(rule, team)
        for learn in range(
            1, -1 if rule.order == RANDOM_MISTAKE else 0, -1
        ):  # draws may miss a mistake: count after
            numbers = team.order if learn else every_row
            reset_counts(team)
            sweep(rows, numbers, numbers, truth, rule, team, learn == 1)
        if close_epoch(rule, team, first + epoch, history[epoch]) == 0:
            return epoch + 1
    return len(history)
