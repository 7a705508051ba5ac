"""Training perceptrons on rows in parts: the learners are handed from each part to the next, epoch after epoch."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearline.linear.design.design import Design
from nearline.linear.perceptron import perceptron
from nearline.linear.perceptron.perceptron import CONVERGED, LEARNING, RANDOM_MISTAKE, Rule, Team, Truth
from nearline.linear.perceptron.training import Outcome, Primal, Progress, Training, new_team, progress_of
from nearline.runtime.arrays import Array, aligned
from nearline.runtime.parallel.parts import Parts


class Leg(NamedTuple):
    design: Design
    truth: Truth


def relay(
    legs: Parts[Leg], start: Progress, classes: Array, rule: Rule, seed: int, epochs: int, verify: bool
) -> Outcome:
    """As `Training.run`, and with the same result if the rows are taken in order."""
    team = new_team(start, classes, rule, seed, 0)
    history: list[Array] = []

    def lap(team: Team, learn: bool) -> Team:
        team = _own_copy(team, 0)
        perceptron.reset_counts(team)
        return _own_copy(legs.reduce_in_order(partial(_run_leg, classes, rule, learn), team), 0)

    while len(history) < epochs and (team.learners["status"] == LEARNING).any():
        team = lap(team, True)
        if rule.order == RANDOM_MISTAKE:
            team = lap(team, False)
        perceptron.close_epoch(rule, team, len(history), record := np.zeros(2))
        history.append(record)
    status = team.learners["status"]
    if verify and (status != CONVERGED).any():
        checking = _own_copy(team, 0)
        checking.learners["status"][status != CONVERGED] = LEARNING
        status[lap(checking, False).learners["mistakes"] == 0] = CONVERGED
    return Outcome(progress_of(team, rule, start.planes.shape[1] - 1), team.learners, np.array(history))


def _run_leg(classes: Array, rule: Rule, learn: bool, leg: Leg, team: Team) -> Team:
    training, team = (
        Training(Primal(leg.design), leg.truth, classes, rule, 0),
        _own_copy(team, leg.design.count),
    )
    if learn:
        perceptron.open_epoch(rule, team._replace(learners=team.learners[:0]))  # the counts run on
    for _ in training.sweep(training.source.resident(), team, team.order, learn):
        pass
    if not np.isfinite(team.learners["loss"]).all():
        leg.design.check_finite()
    return team._replace(order=np.empty(0, np.int32))


def _own_copy(team: Team, rows: int) -> Team:
    """A team to change, with an order for this many rows."""
    copy = Team(*(aligned(array.shape, array.dtype) for array in team))
    for ours, theirs in zip(copy, team, strict=True):
        ours[...] = theirs
    return copy._replace(order=np.arange(rows, dtype=np.int32))
