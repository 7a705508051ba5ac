"""`AdditiveRegressor`."""

from __future__ import annotations

from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from nearline.estimators.base import by_partition
from nearline.estimators.linear.additive.entries import ADDITIVE_ENTRIES
from nearline.estimators.linear.additive.model import AdditiveModel, ColumnList, Pairs
from nearline.estimators.rows import TargetReader
from nearline.estimators.scores import Regressor
from nearline.estimators.targets import numeric_targets
from nearline.linear.additive.effects import Effects
from nearline.linear.additive.families import Poisson
from nearline.linear.additive.fitting import Population
from nearline.linear.additive.summary import Rows, rows_at_once
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import DataError, ModelFileError
from nearline.runtime.hints import Floats
from nearline.runtime.parallel.threads import spans, thread_count
from nearline.runtime.saved import Fields, saved_array

Link: TypeAlias = Literal["identity", "log", "auto"]

_TINY_SCORE = 1e-8  # below it, exp(s) − 1 is s to within rounding of the quotient


@documented(ADDITIVE_ENTRIES)
class AdditiveRegressor(Regressor, AdditiveModel):
    """Predict a number as a sum of curves, effects of categories, and effects of the pairs that matter.

    The data choose the smoothness of each term. A column without signal shrinks to nothing, and a straight effect to a
    line. Beyond the training range a curve keeps its last value. A missing value has an effect of its own if training
    had any, and otherwise the average effect, as has a new category.

    Parameters
    ----------
    $additive_parameters
    link : {"identity", "log", "auto"}, default "identity"
        Under "log" the terms add up to the logarithm of the prediction, so their effects multiply. The target must be
        at least 0, and no prediction exceeds the largest one in training. "auto" tries that for a skewed target.
    $n_jobs

    Attributes
    ----------
    intercept_ : float
        The mean score of the training rows.
    link_ : {"identity", "log"}
        The link that was given or chosen.
    $additive_attributes
    $columns_seen

    Examples
    --------
    >>> import numpy as np
    >>> from nearline import AdditiveRegressor
    >>> X = np.random.default_rng(0).uniform(-3, 3, (2000, 3))
    >>> model = AdditiveRegressor().fit(X, np.sin(X[:, 0]) + X[:, 1] / 2)
    >>> model.importances_[:3].round(1)
    array([0.7, 0.9, 0. ])
    >>> model.predict([[1.57, 2, 0]]).round(2)
    array([2.])
    """

    link: Link

    def __init__(
        self,
        *,
        categorical: ColumnList = None,
        pairs: Pairs = "auto",
        straight: bool = False,
        link: Link = "identity",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _target_reader(self) -> TargetReader:
        return partial(numeric_targets, several=False)

    def _wanted_link(self) -> str:
        return arguments.choice("link", self.link, get_args(Link))

    def _learn_targets(self, population: Population, classes: Array | None) -> None:
        if self._wanted_link() == "log" and not (population.least >= 0 and population.most > 0):
            raise DataError(
                f'link="log" needs targets of at least 0, and one above; they range from {population.least:g} to '
                f"{population.most:g}"
            )
        self._largest = population.most

    def _keep_fit(self, effects: Effects, sample: Rows, population: Population) -> None:
        self.link_ = "log" if isinstance(self._estimate.family, Poisson) else "identity"
        self._keep(effects)
        self._mean_parts = np.zeros(len(self.terms_))
        if self.link_ == "log":
            shares = sample.weights / sample.weights.sum()
            runs = spans(len(shares), rows_at_once(len(self.terms_), 0))
            self._mean_parts = np.sum([shares[run] @ self._parts(sample.X[run])[1] for run in runs], axis=0)

    def _means(self, scores: Array) -> Array:
        """The predictions for these scores, of shape (rows, 1)."""
        if self.link_ == "identity":
            return scores[:, 0]
        return np.exp(np.minimum(scores[:, 0], np.log(self._largest)))

    def _parts(self, rows: Array) -> tuple[float, Array]:
        """A base, and each term's part in the prediction of each coded row, in the target's own units.

        Under a log link, the way from the intercept's prediction to the row's is shared in proportion to the terms'
        contributions to the logarithm. Each term's mean part is then moved to the base.
        """
        contributions = self._effects.contributions(rows, thread_count(self.n_jobs))[:, :, 0]
        if self.link_ == "identity":
            return self.intercept_, contributions
        sums = contributions.sum(axis=1)
        start = self._means(self._effects.intercept[None])[0]
        is_tiny = np.abs(sums) < _TINY_SCORE
        ways = self._means(self.intercept_ + sums[:, None]) - start
        rates = np.where(is_tiny, start, ways / np.where(is_tiny, 1, sums))
        return start + self._mean_parts.sum(), contributions * rates[:, None] - self._mean_parts

    @by_partition
    def predict(self, X: ArrayLike) -> Floats:
        """Predict each row's target.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries,)
            The predictions, in the target's own units whatever the link.
        """
        return self._means(self._scores(X))

    def _unit(self) -> str:
        return "log of the target" if self.link_ == "log" else "target"

    def _state(self) -> Fields:
        return super()._state() | {
            "link": self.link_,
            "largest": self._largest,
            "mean_parts": self._mean_parts,
        }

    def _restore(self, state: Fields) -> None:
        self.link_ = arguments.choice("the link", state["link"], ["identity", "log"])
        self._largest = arguments.number("largest", state["largest"], -np.inf, ends="()")
        if self.link_ == "log" and self._largest <= 0:
            raise ModelFileError("a log link has no positive target")
        self._restore_effects(state, outputs=1)
        self._mean_parts = saved_array(state, "mean_parts", (len(self.terms_),))
