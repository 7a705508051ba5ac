"""From a classifier's scores to probabilities that rows held out bear out.

The probabilities are the softmax of slope × score + offset, with one slope, and an offset for each class. That is
temperature scaling, and with two classes and offsets it is Platt's. So few numbers can be fitted to few rows.

The maps that are tried are nested: the scores as they are, then with a slope, then with offsets too. An
information criterion picks one, so a model that is calibrated already is nearly always left alone.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields, saved_array
from nearline.tables.scoring.decisions import Decision

# The score of a class that cannot occur. Times any slope it is still finite, and its exponential is 0.
NEVER = -1e100
_TIE_BREAK = 1e-12  # in log-odds; it gives the positive class to a row that is exactly at a threshold
# The deviations of the normal priors on the slope's logarithm and on the offsets. They are wide, and matter only where
# the rows would send a value to infinity, as classes without a mistake do.
_SLOPE_DEVIATION = 2.0
_OFFSET_DEVIATION = 3.0
_SLOPE_RANGE = 40.0  # of its logarithm, either way; the scores of a perfect Fisher's direction need some 30
_MOST_FREE_OFFSETS = 10  # the offsets of more classes are one multiple of the logarithms of their shares
_TYPICAL_LEAD = 2.0  # in logarithms of odds; a guess at the median row's, for scores that have no unit
# Of that guess's slope. Among many classes it can be far too steep, and there the loss is flat, so a search would stay.
_STARTING_SHARES = (1, 1e-2, 1e-4, 1e-6)
_MOST_STEPS = 40
_PRECISION = 1e-6  # relative, of the loss; that is far below its noise


class ProbabilityMap(NamedTuple):
    """The map from the scores of a row's classes to their probabilities."""

    slope: float  # positive
    offsets: Array  # one for each class
    decides: bool  # whether the likeliest class is predicted, and not the one that a balanced model prefers
    decision: Decision | None = None  # if its threshold overrules both; it is saved apart

    def deciding(self, decision: Decision | None) -> "ProbabilityMap":
        """The same map, which predicts by a decision's threshold if that has one."""
        return self if decision is None or decision.threshold is None else self._replace(decision=decision)

    @property
    def moves_decisions(self) -> bool:
        """Whether the predicted class can differ from the one with the highest score."""
        return self.decision is not None or (self.decides and bool(self.offsets.any()))

    def shifts(self) -> Array:
        """What is added to the score of each class before the highest is predicted."""
        if self.decision is None:
            return self.offsets / self.slope if self.decides else np.zeros_like(self.offsets)
        offsets = self.offsets.copy()
        offsets[self.decision.positive] -= special.logit(self.decision.threshold) - _TIE_BREAK
        return offsets / self.slope

    def lead_scale(self) -> float:
        """The factor on a lead in score. Where the probabilities decide, it makes that the logarithm of their odds."""
        return self.slope if self.decides or self.decision is not None else 1

    def probabilities(self, scores: Array) -> Array:
        """The probabilities for scores of shape (rows, classes)."""
        odds = self.slope * scores
        odds += self.offsets
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def saved(self) -> Fields:
        return {"slope": self.slope, "offsets": self.offsets, "decides": self.decides}

    @classmethod
    def restored(cls, state: Fields, n_classes: int) -> Self:
        offsets = saved_array(state, "offsets", (n_classes,))
        if not (np.abs(offsets) < -NEVER).all():
            raise ModelFileError("the offsets of the probabilities are out of range")
        slope = arguments.number("slope", state["slope"], 1 / -NEVER, -NEVER)
        return cls(slope, offsets, bool(state["decides"]))


class ScoreTraits(NamedTuple):
    """What is known of a classifier's scores before any row is seen."""

    are_log_odds: bool
    are_balanced: bool  # the classes may have had equal weight in the fit
    may_be_shifted: bool  # offsets may change the class that is predicted


def fitted_map(
    scores: Array, y: Array, class_counts: Array, traits: ScoreTraits, weights: Array | None = None
) -> ProbabilityMap:
    """The map for rows that were held out, with these scores and classes. The counts are of the training rows."""
    log_shares = _log_shares(class_counts)
    likelihood = _Likelihood(scores, y, weights)
    guess = likelihood.typical_slope()
    slope = 1.0 if traits.are_log_odds else guess
    decides = not traits.are_balanced
    plain = ProbabilityMap(slope, np.zeros(len(log_shares)), decides)
    if traits.are_balanced:  # by Bayes' rule, the shares turn balanced odds into real ones
        plain = min(plain._replace(offsets=log_shares), plain, key=likelihood.loss)
    if not likelihood.n_rows:
        return plain

    no_directions = np.empty((len(log_shares), 0))
    starts = [plain, *(plain._replace(slope=guess * share) for share in _STARTING_SHARES)]
    losses = [likelihood.loss(each) for each in starts]
    # The loss is flat near a slope of 0 too, so the first start that is about as good as any is taken.
    start = next(each for each, loss in zip(starts, losses, strict=True) if loss <= min(losses) + 1)
    sloped = likelihood.maximised(start, no_directions)
    is_presumed_right = traits.are_log_odds and not traits.are_balanced
    price = (
        np.log(likelihood.n_rows + 1) / 2 if is_presumed_right else 1.0
    )  # of a parameter: Schwarz's or Akaike's
    candidates = [(plain, 0.0), (sloped, price)] if traits.are_log_odds else [(sloped, price)]
    if traits.may_be_shifted or traits.are_balanced:
        directions = _offset_directions(log_shares)
        cost = price * (1 + directions.shape[1])
        if (
            len(log_shares) > _MOST_FREE_OFFSETS
        ):  # the shares were counted on these rows too, and so flatter them
            cost += len(log_shares) * likelihood.n_rows / max(likelihood.n_rows, class_counts.sum())
        candidates.append((likelihood.maximised(sloped, directions), cost))
    criteria = [likelihood.loss(each) + cost for each, cost in candidates]
    return candidates[int(np.argmin(criteria))][0]


def unfitted_map(scores: Array, class_counts: Array, traits: ScoreTraits) -> ProbabilityMap:
    """The map for rows with these scores, where no row's class may be looked at."""
    slope = 1.0 if traits.are_log_odds else _Likelihood(scores, scores.argmax(axis=1)).typical_slope()
    offsets = _log_shares(class_counts) if traits.are_balanced else np.zeros(len(class_counts))
    return ProbabilityMap(slope, offsets, decides=not traits.are_balanced)


def _log_shares(class_counts: Array) -> Array:
    """The logarithm of each class's count over the largest. Half a row keeps a class without any possible."""
    logs = np.log(class_counts + 0.5)
    return logs - logs.max()


def _offset_directions(log_shares: Array) -> Array:
    """The columns of which the offsets are a combination."""
    n_classes = len(log_shares)
    if n_classes > _MOST_FREE_OFFSETS:
        return log_shares[:, None]
    return np.delete(np.eye(n_classes), log_shares.argmax(), axis=1)


class _Likelihood:
    """How well a map predicts the classes of some rows.

    A row's loss is −log(p + floor). The floor bounds it, so that one wild score cannot flatten all the others.
    """

    def __init__(self, scores: Array, y: Array, weights: Array | None = None) -> None:
        is_possible = scores[np.arange(len(y)), y] > NEVER  # no map can help a row whose class was unknown
        self._y = y[is_possible]
        self.n_rows = len(self._y)
        self._weights = 1.0 if weights is None else weights[is_possible]
        # A class to a line, because NumPy is slow along a short last axis.
        self._scores = np.ascontiguousarray(scores[is_possible].T)
        self._scores -= self._scores.max(axis=0)
        self._own_scores = self._scores[self._y, np.arange(self.n_rows)]
        self._floor = 1 / max(1, self._scores.size)

    def typical_slope(self) -> float:
        """The slope that gives the median row a typical lead over its second class."""
        leads = -np.partition(self._scores, -2, axis=0)[-2]
        leads = leads[(leads > 0) & (leads < -NEVER / 2)]
        if not len(leads):
            return 1.0
        return float(np.clip(_TYPICAL_LEAD / np.median(leads), np.exp(-_SLOPE_RANGE), np.exp(_SLOPE_RANGE)))

    def loss(self, candidate: ProbabilityMap) -> float:
        """The sum of the rows' losses."""
        loss, _, _ = self._loss_and_gradients(candidate.slope, candidate.offsets)
        return loss

    def maximised(self, start: ProbabilityMap, directions: Array) -> ProbabilityMap:
        """The most probable map under priors about `start`, whose offsets may move along the `directions`."""
        deviations = np.array([_SLOPE_DEVIATION, *[_OFFSET_DEVIATION] * directions.shape[1]])

        def moved(steps: Array) -> ProbabilityMap:
            slope = float(start.slope * np.exp(steps[0]))
            return start._replace(slope=slope, offsets=start.offsets + directions @ steps[1:])

        def objective(steps: Array) -> tuple[float, Array]:
            candidate = moved(steps)
            loss, by_slope, by_offsets = self._loss_and_gradients(candidate.slope, candidate.offsets)
            gradient = np.append(candidate.slope * by_slope, by_offsets @ directions)
            penalty = np.sum((steps / deviations) ** 2) / 2
            return (loss + penalty) / self.n_rows, (gradient + steps / deviations**2) / self.n_rows

        found = optimize.minimize(
            objective,
            np.zeros(len(deviations)),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-_SLOPE_RANGE, _SLOPE_RANGE)] * len(deviations),
            options={"maxiter": _MOST_STEPS, "ftol": _PRECISION / self.n_rows**0.5},
        )
        return moved(found.x)

    def _loss_and_gradients(self, slope: float, offsets: Array) -> tuple[float, float, Array]:
        """The loss, and its derivatives by the slope and by each offset."""
        with np.errstate(under="ignore"):
            probabilities = special.softmax(slope * self._scores + offsets[:, None], axis=0)
            own = probabilities[self._y, np.arange(self.n_rows)]
            weights = self._weights * own / (own + self._floor)
            expected_scores = np.einsum("ji,ji->i", probabilities, self._scores)
            by_slope = np.sum(weights * (expected_scores - self._own_scores))
            expected_counts = np.einsum("ji,i->j", probabilities, weights)
        by_offsets = expected_counts - np.bincount(self._y, weights, len(offsets))
        return float(-np.sum(self._weights * np.log(own + self._floor))), float(by_slope), by_offsets
