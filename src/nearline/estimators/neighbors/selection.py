"""Choosing k by cross-validation, from one search for each metric and fold."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
from scipy import stats
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, check_cv

from nearline.estimators.neighbors.classification import ClassVoting
from nearline.estimators.neighbors.folds import Part, in_order, left_out_parts, split_parts
from nearline.estimators.neighbors.knn import NearestVoting
from nearline.estimators.neighbors.regression import Averaging
from nearline.estimators.neighbors.scoring import HeldOut, score
from nearline.estimators.neighbors.weighting import Weighting
from nearline.estimators.scorers import Scorer, rows_of, splits_of
from nearline.estimators.targets import exact_labels
from nearline.runtime import arguments
from nearline.runtime.alerts import sparing_filters, warn
from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.sharing import refit
from nearline.runtime.parallel.threads import run, thread_count
from nearline.runtime.saved import Fields

_USUAL_K = tuple(range(1, 31))
_CHOSEN = ("n_neighbors", "weights", "p")
_FLATTERING_SHARE = 0.02  # of held-out rows that have a copy to learn from


class _Choosing(NearestVoting):
    cv: Any
    scoring: Any
    _learn_targets: Callable[..., Any]

    def _setting(self, name: str) -> Any:
        if name not in _CHOSEN:
            return super()._setting(name)
        return getattr(self, f"{name}_") if hasattr(self, f"{name}_") else self._grid(name)[0]

    def _grid(self, name: str) -> list[Any]:
        given = getattr(self, name)
        values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        if not values:
            raise NearlineError(f"{name} is empty")
        return values

    @refit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every candidate, then fit the best on all of `X`, (n_samples, n_features), and `y`.

        Rows with one label in `groups` are held out together. `sample_weight` weighs the votes, and
        the scores too unless the scorer cannot take weights or has declined them.
        """
        given = X
        X, ks = self._learn_targets(X, y, sample_weight), self._grid("n_neighbors")
        if self.metric != "nan_euclidean":
            check_finite(X, "X")  # so that an error does not count rows within a fold
        arguments.boolean("include_ties", self.include_ties)
        folds, room = self._folds(X, groups)
        if not (ks := [int(k) for k in ks if arguments.integer("n_neighbors", k) <= room]):
            raise NearlineError(
                f"every n_neighbors is above the {room} rows that a fold learns from; n_samples = {X.shape[0]}"
            )
        weights, powers, copied = self._grid("weights"), self._grid("p"), []
        scorer = None if self.scoring is None else Scorer(check_scoring(self, self.scoring))
        shown = given if scorer and hasattr(given, "columns") else X  # a scorer sees a data frame as one
        importance = self._score_weights(scorer, X.shape[0])
        scores = np.empty((len(ks), len(powers), len(weights), len(folds), 2))
        for (place, self.p_), (number, (search, rows, units)) in product(enumerate(powers), enumerate(folds)):
            own = None if importance is None else importance[rows]
            if own is not None and not own.any():
                raise NearlineError(
                    f"fold {number} holds out only rows of weight 0; drop such rows, or shuffle the folds"
                )
            parts, held_out = search(max(ks)), HeldOut(rows_of(shown, rows), self._targets[rows], own, units)
            copied.append(_have_copies(parts, held_out.targets))
            for kind, each in enumerate(weights):
                weighting = Weighting(each, self.bandwidth, self.temperature)
                self._score_each_k(scorer, parts, ks, weighting, held_out, scores[:, place, kind, number])
        candidates = [{"n_neighbors": k, "p": p, "weights": w} for k, p, w in product(ks, powers, weights)]
        self._choose(candidates, scores.reshape(len(candidates), len(folds), 2))
        self._fit_index(X)
        self._warn_of_doubts(float(np.concatenate(copied).mean()), ks, room)
        return self

    def _score_weights(self, scorer: Scorer | None, count: int) -> Array | None:
        """How much each row counts in a score."""
        if scorer is None:
            return self._row_weights(np.arange(count))
        return None if scorer.declines_weights() else self._sample_weights

    def _folds(self, X: Any, groups: Any) -> tuple[list[tuple[Callable[[int], list[Part]], Any, Any]], int]:
        """Each fold's search, rows and units, and the fewest rows that any can learn from."""
        count = X.shape[0]
        groups = exact_labels(groups, "groups")
        if groups is not None and np.shape(groups) != (count,):
            raise NearlineError(f"groups must have the shape ({count},); got {np.shape(groups)}")
        units = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
        can_vote = self._row_weights(np.arange(count)) != 0 if self._has_silent_rows else np.ones(count, bool)
        if self.cv is None:
            room = int(np.sum(can_vote) - np.bincount(units, can_vote).max())
            return [(partial(left_out_parts, self, X, units), slice(None), units)], room
        y = self._labels_of(self._targets)
        is_grouped = groups is not None and isinstance(self.cv, int | np.integer)
        with sparing_filters():
            splitter = (
                GroupKFold(self.cv) if is_grouped else check_cv(self.cv, y, classifier=is_classifier(self))
            )
        numbers = np.arange(count)
        splits = [(numbers[train], numbers[test]) for train, test in splits_of(splitter, X, y, groups)]
        if not splits or not all(len(test) for _, test in splits):
            raise NearlineError("cv gives no split, or one that holds out no row")
        room = min(int(np.sum(np.asarray(can_vote)[train])) for train, _ in splits)
        if (
            len(splits) > 1
            and not is_classifier(self)
            and self.scoring is None
            and min(len(t) for _, t in splits) < 2
        ):
            raise NearlineError(
                "R² is not defined on a fold of one row; use cv=None for leave-one-out, or set scoring"
            )
        alone = (
            len(splits) == 1 and len(np.unique(units[splits[0][1]])) > 1
        )  # then the error comes from its rows
        return [
            (
                partial(split_parts, self, X, train, test),
                test,
                np.unique(units[test], return_inverse=True)[1] if alone else None,
            )
            for train, test in splits
        ], room

    def _score_each_k(
        self,
        scorer: Scorer | None,
        parts: list[Part],
        ks: list[int],
        weighting: Weighting,
        held_out: HeldOut,
        scores: Array,
    ) -> None:
        wholes = [part.ballots(weighting) for part in parts]

        def work(place: int) -> None:
            ballots = [
                part.first(ks[place], weighting, whole) for part, whole in zip(parts, wholes, strict=True)
            ]
            scores[place] = score(self, scorer, parts, ballots, held_out)

        is_own_code = scorer is None and not weighting.depends_on_k() and len(held_out.targets) > 1000
        run(work, range(len(ks)), thread_count(self.n_jobs) if is_own_code else 1)

    def _choose(self, candidates: list[Fields], scores: Array) -> None:
        (folds, errors), count = np.moveaxis(scores, 2, 0), scores.shape[1]
        means = np.average(np.ascontiguousarray(folds), axis=1)
        if np.isnan(means).all():
            raise NearlineError("no candidate has a score; give each fold more rows, or set another scoring")
        self.cv_results_: Fields = {"params": candidates}
        for name in _CHOSEN:
            self.cv_results_[f"param_{name}"] = np.array(
                [c[name] for c in candidates], None if name != "weights" else object
            )
        self.cv_results_ |= {f"split{i}_test_score": folds[:, i].copy() for i in range(count)} | {
            "mean_test_score": means,
            "std_test_score": folds.std(axis=1),
            "stderr_test_score": folds.std(axis=1) / np.sqrt(count - 1) if count > 1 else errors[:, 0].copy(),
            "rank_test_score": stats.rankdata(np.nan_to_num(-means, nan=np.inf), "min").astype(np.int32),
        }
        self._adopt(int(np.nanargmax(means)))

    def _adopt(self, best: int) -> None:
        self.best_index_, self.best_params_ = best, self.cv_results_["params"][best]
        self.best_score_ = float(self.cv_results_["mean_test_score"][best])
        self.n_neighbors_, self.weights_, self.p_ = (self.best_params_[name] for name in _CHOSEN)

    def _warn_of_doubts(self, copied: float, ks: list[int], room: int) -> None:
        if copied >= _FLATTERING_SHARE:
            warn(
                f"{copied:.0%} of the held-out rows have a copy, target and all, among the rows that predict them. "
                "If they are repeated records, that flatters the score and a small k: drop them, or pass groups"
            )
        if min(ks) < self.n_neighbors_ == max(ks) < room:
            warn(f"the best k, {self.n_neighbors_}, is the largest tried; try larger n_neighbors")

    def _state(self) -> Fields:
        return super()._state() | {"cv_results": self.cv_results_, "best_index": self.best_index_}

    def _restore(self, state: Fields) -> None:
        self.cv_results_ = state["cv_results"]
        self._adopt(arguments.integer("best_index", state["best_index"], 0))
        super()._restore(state)


def _have_copies(parts: list[Part], targets: Array) -> Array:
    """Whether each held-out row's nearest voter is at distance 0 and has its target."""
    firsts = [part.found.starts[:-1] for part in parts]
    distances = in_order(parts, [part.found.distances[i] for part, i in zip(parts, firsts, strict=True)])
    theirs = in_order(
        parts, [part.model._targets[part.found.rows[i]] for part, i in zip(parts, firsts, strict=True)]
    )
    return (distances == 0) & (theirs == targets).all(axis=1)


class KNeighborsClassifierCV(_Choosing, ClassVoting):
    """`KNeighborsClassifier` with k chosen by cross-validation. The scores are those of a refit for each candidate.

    Parameters
    ----------
    n_neighbors : list of int, default 1 to 30
        Values above the rows that a fold can learn from are not tried.
    cv : None, int, splitter or list of splits
        None holds out each row, or each of the `groups`, in turn, and scores all predictions together.
        Anything else means what it does in scikit-learn, and the folds' scores are averaged.
    scoring : str or callable, optional
        As in scikit-learn. By default accuracy, in which rows count by their `class_weight` too.
    weights, p : one value, or a list to choose from
    algorithm, leaf_size, metric, metric_params, n_jobs, bandwidth, temperature, include_ties, tie_break, class_weight
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_, weights_, p_
        The best candidate; of equals, the first.
    best_score_, best_params_, best_index_
        As in `GridSearchCV`.
    cv_results_ : dict of arrays of shape (n_candidates,)
        As in `GridSearchCV`, without times, and with `stderr_test_score`.

    Examples
    --------
    >>> from nearline import KNeighborsClassifierCV
    >>> from sklearn.datasets import load_iris
    >>> model = KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))
    >>> model.n_neighbors_, model.best_score_
    (19, 0.98)
    """

    def __init__(
        self,
        n_neighbors: Any = _USUAL_K,
        *,
        cv: Any = None,
        scoring: Any = None,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: Any = 2,
        metric: Any = "minkowski",
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
        include_ties: bool = False,
        tie_break: str = "first",
        class_weight: Any = None,
    ) -> None:
        self._keep_arguments(locals())


class KNeighborsRegressorCV(_Choosing, Averaging):
    """`KNeighborsRegressor` with k chosen by cross-validation. The default score is R².

    The arguments and attributes are those of `KNeighborsClassifierCV`, without `tie_break` and `class_weight`.

    Examples
    --------
    >>> from nearline import KNeighborsRegressorCV
    >>> from sklearn.datasets import load_diabetes
    >>> model = KNeighborsRegressorCV(weights=["uniform", "distance"]).fit(*load_diabetes(return_X_y=True))
    >>> model.n_neighbors_, model.weights_, round(model.best_score_, 2)
    (18, 'distance', 0.46)
    """

    def __init__(
        self,
        n_neighbors: Any = _USUAL_K,
        *,
        cv: Any = None,
        scoring: Any = None,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: Any = 2,
        metric: Any = "minkowski",
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
        include_ties: bool = False,
    ) -> None:
        self._keep_arguments(locals())
