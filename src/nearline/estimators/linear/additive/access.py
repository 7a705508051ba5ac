"""What tables need of the additive models, beyond the methods that users have. Rows are arrays of numbers."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from nearline.estimators.linear.additive.cells import listed_columns
from nearline.linear.additive import fitting
from nearline.linear.additive.evidence import Tuned, answered
from nearline.linear.additive.fitting import Draft, Population
from nearline.linear.additive.growth import USUAL_MODES, tuned_on
from nearline.linear.additive.summary import LossSummary, Question, Rows
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import thread_count

# The peak of a fit with one output, as measured on real tables, over the square of the modes that its pairs may have.
_BYTES_PER_SQUARED_MODE = 200
_FEWEST_MODES = 200


def within_memory(unfitted: Any, size: float) -> Any:
    """The same model, which will take fewer knots and pairs if the usual ones would need over `size` bytes."""
    unfitted._modes = int(np.clip(np.sqrt(size / _BYTES_PER_SQUARED_MODE), _FEWEST_MODES, USUAL_MODES))
    return unfitted


def link_scores(model: Any, X: Array) -> Array:
    """The sum of the intercept and the contributions, (rows, outputs). Two classes have one output."""
    return model._scores(X)


def means_of(model: Any, scores: Array) -> Array:
    """For such scores, the predictions of a regressor, or the probabilities of a classifier."""
    return model._means(scores)


def parts_in_units(regressor: Any, X: Array) -> tuple[float, Array]:
    """A base, and each term's part in each row's prediction. They add up to it whatever the link, and average 0."""
    return regressor._parts(X)


def refitted(model: Any, X: Array, y: Array) -> Any:
    """A model straight from `fit`, with its terms and penalties, but the coefficients of these rows. It only predicts.

    `y` has numbers, or the places of the classes, of which some may be absent.
    """
    tuned = tuned_on(Rows(X, y, np.ones(len(y))), model._estimate, 0, thread_count(model.n_jobs))
    effects = fitting.without_bands(tuned)
    if getattr(model, "balanced", False):
        effects = effects._replace(intercept=effects.intercept - tuned.estimate.family.start)
    twin = copy(model)
    twin._keep(effects)
    return twin


class Drafted(NamedTuple):
    """A model that has been grown on a sample, and waits for passes over all its rows."""

    model: Any
    draft: Draft
    population: Population

    def finished(self, tuned: Tuned) -> Any:
        """The fitted model, which may warn."""
        self.model._finish(self.draft, tuned, self.population)
        return self.model


def drafted(
    unfitted: Any, sample: Rows, groups: Array, population: Population, known: dict[int, Array]
) -> Drafted:
    """Grow a copy of an unfitted model on a sample. `known` is as in `Blueprint`."""
    model = copy(unfitted)
    model.n_features_in_ = sample.X.shape[1]
    model._labels = {}
    model._learn_targets(population, np.arange(len(population.class_weights)))
    blueprint = model._blueprint(set(listed_columns(model)), known)
    return Drafted(
        model, fitting.draft(sample, groups, population, blueprint, model._wanted_link()), population
    )


def polished(
    drafts: Sequence[Drafted], ask: Callable[[dict[int, Question]], dict[int, LossSummary]]
) -> list[Tuned]:
    """Tune drafts on all their rows. `ask` is one pass, which answers a question for each of some of them."""
    return answered([fitting.polish(each.draft.tuned.estimate) for each in drafts], ask)
