"""Classification by a vote of the neighbours."""

from functools import partial, reduce
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearline.estimators.base import by_partition
from nearline.estimators.neighbors.voting import Holdout, Voting
from nearline.estimators.rows import Block
from nearline.estimators.scores import Classifier
from nearline.estimators.targets import check_comparable, class_targets, exact_labels, row_weights
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import refit, update
from nearline.runtime.saved import Fields, saved_array, saved_labels
from nearline.runtime.text import listed
from nearline.search import WeightedNeighbors


class ClassVoting(Classifier, Voting):
    tie_break: str
    _totals_of_shards: list[Array] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @refit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Remember `X`, (n_samples, n_features), and its labels `y`, (n_samples,) or (n_samples, n_outputs).

        `sample_weight` multiplies a row's vote. A row of weight 0 is passed over, as if it were not there.
        """
        if is_dask(X):
            self._fit_shards(X, y, sample_weight, partial(class_targets, several=True))
        else:
            self._fit_index(self._learn_targets(X, y, sample_weight))
        return self

    def _learn_targets(
        self, X: Any, y: Any, sample_weight: Any, classes: Any = None, is_whole: bool = True
    ) -> Any:
        """All of a fit but the index. Return the checked `X`."""
        self._forget()
        X = self._input(X, reset=True)
        y = class_targets(self, y, X.shape[0], several=True)
        self._set_classes(_joined_classes(y, classes))
        self._keep_rows(self._codes(y), row_weights(sample_weight, len(y)))
        if is_whole:
            self._check_class_weight()
        self._check_voting()
        return X

    def _check_class_weight(self) -> None:
        if isinstance(self._setting("class_weight"), dict):
            known = set(self._classes[0].tolist())
            if (unknown := set(self._setting("class_weight")) - known) and known - set(
                self._setting("class_weight")
            ):
                raise NearlineError(
                    f"class_weight names {listed(sorted(map(str, unknown)))}, which y does not hold"
                )

    def _class_totals(self) -> list[Array]:
        """For each output, the weight of each class."""
        if self._totals_of_shards is not None:
            return self._totals_of_shards
        used = slice(getattr(self, "n_samples_fit_", None))
        weights = None if self._sample_weights is None else self._sample_weights[used]
        pairs = zip(self._classes, self._targets[used].T, strict=True)
        return [np.bincount(codes, weights, len(classes)) for classes, codes in pairs]

    def _fit_shard(self, block: Block) -> None:
        self._set_classes(_joined_classes(block.y, None))
        self._keep_rows(self._codes(block.y), block.weights)
        super()._fit_shard(block)

    def _shard_facts(self) -> Fields:
        return super()._shard_facts() | {"classes": self._classes, "totals": self._class_totals()}

    def _adopt_shards(self, facts: list[Fields]) -> None:
        outputs = zip(*(own["classes"] for own in facts), strict=True)
        self._set_classes([reduce(np.union1d, labels) for labels in outputs])
        totals = [np.zeros(len(classes)) for classes in self._classes]
        for own in facts:
            for output, classes in enumerate(self._classes):
                totals[output][np.searchsorted(classes, own["classes"][output])] += own["totals"][output]
        self._totals_of_shards, self._totals = totals, totals[0]
        self._usual_target = np.full((1, len(totals)), 0)
        self._usual_target[0, 0] = np.argmax(totals[0] * (1 if self._factors is None else self._factors))
        self._check_class_weight()
        self._check_voting()
        super()._adopt_shards(facts)

    def _shard_context(self) -> Any:
        return self._classes

    def _shared_targets(self, targets: Array, context: Any) -> Array:
        columns = zip(context, self._classes, targets.T, strict=True)
        return np.stack([np.searchsorted(shared, own)[codes] for shared, own, codes in columns], axis=1)

    def _check_voting(self) -> None:
        self._weighting()
        arguments.choice("tie_break", self.tie_break, ["first", "nearest"])

    def _set_classes(self, classes: list[Array]) -> None:
        factors = None
        if isinstance(self._setting("class_weight"), dict):
            factors = np.array(
                [self._setting("class_weight").get(label, 1) for label in classes[0].tolist()], np.float64
            )
            if not (np.isfinite(factors).all() and factors.min() >= 0):
                raise NearlineError("class_weight must hold finite weights of at least 0")
        else:
            arguments.choice("class_weight", self._setting("class_weight"), [None, "balanced"])
        if self._setting("class_weight") is not None and len(classes) > 1:
            raise NearlineError("class_weight needs a single output; use sample_weight")
        self._factors, self._is_balanced = factors, self._setting("class_weight") == "balanced"
        self._classes, self.outputs_2d_ = classes, len(classes) > 1
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]

    def _codes(self, y: Array) -> Array:
        columns = zip(self._classes, y.reshape(len(y), -1).T, strict=True)
        return np.stack([np.searchsorted(classes, labels) for classes, labels in columns], axis=1)

    def _keep_rows(self, targets: Array, weights: Array | None) -> None:
        super()._keep_rows(targets, weights)
        self._totals_of_shards = None
        self._totals = np.bincount(targets[:, 0], weights, len(self._classes[0])).astype(np.float64)
        self._has_silent_rows |= self._factors is not None and not self._factors.all()

    def _row_weights(self, rows: Array, holdout: Holdout | None = None) -> Array | None:
        own = super()._row_weights(rows)
        if self._factors is not None:
            return self._factors[self._targets[rows, 0]] * (1 if own is None else own)
        if not self._is_balanced:
            return own
        totals = self._totals[labels := self._targets[rows, 0]]
        if holdout is not None and len(rows):  # a group that is held out adds nothing to its class's total
            count = len(holdout.of_rows)
            each = np.ones(count) if self._sample_weights is None else self._sample_weights[:count]
            totals -= sparse.csr_array((each, (holdout.of_rows, self._targets[:count, 0])))[
                holdout.of_queries, labels
            ]
        return np.divide(1 if own is None else own, totals, out=np.zeros(totals.shape), where=totals > 0)

    def _decide(self, ballots: WeightedNeighbors) -> Array:
        """(queries, outputs, the three figures of `elect`)."""
        by_nearest = arguments.choice("tie_break", self.tie_break, ["first", "nearest"]) == "nearest"
        results = [
            ballots.elect(i, len(classes), by_nearest=by_nearest) for i, classes in enumerate(self._classes)
        ]
        return np.stack(results, axis=1) if self.outputs_2d_ else results[0][:, None]

    def _predictions(self, decisions: Array) -> Array:
        return self._labels_of(decisions[:, :, 0].astype(np.intp))

    def _labels_of(self, targets: Array) -> Array:
        labels = [classes[targets[:, output]] for output, classes in enumerate(self._classes)]
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]

    def _shares(self, ballots: WeightedNeighbors) -> Array:
        """Of all outputs, side by side."""
        return np.hstack([ballots.shares(i, len(classes)) for i, classes in enumerate(self._classes)])

    def _probabilities(self, shares: Array) -> Any:
        ends = np.cumsum([len(classes) for classes in self._classes])
        return np.split(shares, ends[:-1], axis=1) if self.outputs_2d_ else shares

    @by_partition
    def predict(self, X: Any) -> Array:
        """The winning labels, (n_queries,) or (n_queries, n_outputs). With None, leave-one-out."""
        return self._predictions(self._poll(X, self._decide))

    @by_partition
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, (n_queries, n_classes), or a list of them for several outputs."""
        return self._probabilities(self._poll(X, self._shares))

    @by_partition
    def predict_or_reject(self, X: Any, threshold: float) -> np.ma.MaskedArray:
        """As `predict`, but masked where the winner's share of the vote is below `threshold`, or nobody votes."""
        threshold, decisions = (
            arguments.number("threshold", threshold, 0, 1, "[]"),
            self._poll(X, self._decide),
        )
        labels = self._labels_of(decisions[:, :, 0].astype(np.intp))
        return np.ma.MaskedArray(
            labels, ((decisions[:, :, 1] < threshold) | (decisions[:, :, 0] < 0)).reshape(labels.shape)
        )

    def _state(self) -> Fields:
        return super()._state() | {
            "classes": self._classes,
            "labels": self._targets[: self.n_samples_fit_],
            "class_weights": "balanced" if self._is_balanced else self._factors,
        }

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        classes = [saved_labels(labels) for labels in state["classes"]]
        codes = saved_array(state, "labels", (self.n_samples_fit_, len(classes)), "i").astype(np.intp)
        if ((codes < 0) | (codes >= [len(labels) for labels in classes])).any():
            raise NearlineError("a row's label is not one of the classes")
        self._set_classes(classes)
        self._is_balanced, self._factors = isinstance(state["class_weights"], str), None
        if state["class_weights"] is not None and not self._is_balanced:
            self._factors = row_weights(state["class_weights"], len(classes[0]), may_all_be_zero=True)
        self._keep_rows(codes, self._restored_weights(state))
        self._check_voting()


class GrowingClassVoting(ClassVoting):
    @update
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, with the same answers as one `fit` on all of them. New labels may come at any time.

        `classes` lists labels that are to be in `classes_` before any row has them.
        """
        if not self.__sklearn_is_fitted__():
            self._fit_index(self._learn_targets(X, y, sample_weight, classes, is_whole=False))
            return self
        X, known = self._fitted_input(X), self._classes
        y, weights = (
            class_targets(self, y, X.shape[0], several=True),
            row_weights(sample_weight, X.shape[0], True),
        )
        joined, index = _joined_classes(y, classes, known), self._extended_index(X)
        if any(len(new) > len(old) for new, old in zip(joined, known, strict=True)):
            used = slice(self.n_samples_fit_)
            labels = self._labels_of(self._targets[used])
            self._set_classes(joined)
            self._keep_rows(
                self._codes(labels), None if self._sample_weights is None else self._sample_weights[used]
            )
        self._add_rows(codes := self._codes(y), weights)
        self._totals = np.array(self._totals)  # it may be a read-only memory map
        np.add.at(self._totals, codes[:, 0], 1 if weights is None else weights)
        self._index, self.n_samples_fit_ = index, index.shape[0]
        return self


def _joined_classes(y: Array, announced: Any, known: list[Array] | None = None) -> list[Array]:
    """For each output, the sorted labels of all three."""
    joined = [np.unique(column) for column in y.reshape(len(y), -1).T]
    announced = exact_labels(announced, "classes") if y.ndim == 1 else announced
    for more in (announced if announced is None or y.ndim == 2 else [announced], known):
        if more is None:
            continue
        if len(more) != len(joined):
            raise NearlineError(f"y has {len(joined)} outputs, but the classes are for {len(more)}")
        for output, labels in enumerate(map(np.asarray, more)):
            if isinstance(labels.flat[0], str) != isinstance(joined[output][0], str):
                raise NearlineError("y and the classes mix text with numbers")
            check_comparable(joined[output], labels)
            joined[output] = np.union1d(labels, joined[output])
    return joined
