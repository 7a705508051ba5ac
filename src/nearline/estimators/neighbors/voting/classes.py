"""The targets of a classifier: its classes, each row's place among them, and the weights of the classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from nearline.estimators.neighbors.voting.targets import Holdout, RowTargets, has_zero, row_fields
from nearline.estimators.targets import check_comparable, exact_labels, row_weights
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, DataError, ModelFileError
from nearline.runtime.saved import Fields, saved_array, saved_labels
from nearline.runtime.text import listed

ClassWeight: TypeAlias = Mapping[Any, float] | Literal["balanced"] | None


class ClassWeighting(NamedTuple):
    """The argument `class_weight`, as it applies to the classes of a fit."""

    factors: Array | None = None  # one for each class
    is_balanced: bool = False

    @classmethod
    def of(cls, class_weight: ClassWeight, classes: list[Array]) -> Self:
        """The checked argument, for the classes of each output."""
        factors = None
        if isinstance(class_weight, dict):
            factors = np.array([class_weight.get(label, 1) for label in classes[0].tolist()], np.float64)
            if not (np.isfinite(factors).all() and factors.min() >= 0):
                raise ArgumentError("class_weight must hold finite weights of at least 0")
        else:
            arguments.choice("class_weight", class_weight, [None, "balanced"])
        if class_weight is not None and len(classes) > 1:
            raise ArgumentError("class_weight needs a single output; use sample_weight")
        return cls(factors, is_balanced=class_weight == "balanced")


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassTargets(RowTargets):
    """The targets of a classifier. Its `values` are places in `classes`."""

    classes: list[Array]  # the sorted labels of each output
    totals: list[Array]  # for each output, the sum of each class's sample weights
    class_weight: ClassWeight  # the argument, which `joined` applies again to the classes of all shards
    weighting: ClassWeighting

    @classmethod
    def of(cls, y: Array, weights: Array | None, class_weight: ClassWeight, announced: Any = None) -> Self:
        """The targets for checked labels and weights. The `announced` labels are classes even if no row has them."""
        classes = _joined_classes(y, announced, known=None)
        weighting = ClassWeighting.of(class_weight, classes)
        return cls._of_codes(_codes(classes, y), weights, classes, class_weight, weighting)

    @classmethod
    def restored(cls, state: Fields, count: int, class_weight: ClassWeight) -> Self:
        """The targets of `count` rows, from a model file. The class weights are those of the fit."""
        classes = [saved_labels(labels) for labels in state["classes"]]
        codes = saved_array(state, "labels", (count, len(classes)), "i").astype(np.intp)
        if ((codes < 0) | (codes >= [len(labels) for labels in classes])).any():
            raise ModelFileError("a row's label is not one of the classes")
        ClassWeighting.of(class_weight, classes)
        saved = state["class_weights"]
        if isinstance(saved, str):
            weighting = ClassWeighting(is_balanced=True)
        else:
            weighting = ClassWeighting(row_weights(saved, len(classes[0]), may_all_be_zero=True))
        weights = row_weights(state["sample_weights"], count)
        return cls._of_codes(codes, weights, classes, class_weight, weighting)

    @classmethod
    def _of_codes(
        cls,
        codes: Array,
        weights: Array | None,
        classes: list[Array],
        class_weight: ClassWeight,
        weighting: ClassWeighting,
    ) -> Self:
        fields = row_fields(codes, weights)
        fields["has_silent_rows"] |= has_zero(weighting.factors)
        totals = [
            np.bincount(column, weights, len(labels)).astype(np.float64)
            for labels, column in zip(classes, codes.T, strict=True)
        ]
        return cls(classes=classes, totals=totals, class_weight=class_weight, weighting=weighting, **fields)

    def check_named_classes(self) -> None:
        """Refuse a `class_weight` that looks misspelt: it names a label that is no class, and leaves a class out."""
        if not isinstance(self.class_weight, dict):
            return
        named = set(self.class_weight)
        known = set(self.classes[0].tolist())
        if named - known and known - named:
            unknown = listed(sorted(map(str, named - known)))
            raise ArgumentError(f"class_weight names {unknown}, which y does not hold")

    def decoded(self, values: Array) -> Array:
        if len(self.classes) == 1:
            return self.classes[0][values[:, 0]]
        return np.stack([labels[values[:, output]] for output, labels in enumerate(self.classes)], axis=1)

    def state(self) -> Fields:
        return super().state() | {
            "classes": self.classes,
            "labels": self.values[: self.count],
            "class_weights": "balanced" if self.weighting.is_balanced else self.weighting.factors,
        }

    def weights_of(self, rows: Array, holdout: Holdout | None = None) -> Array | None:
        own = super().weights_of(rows)
        if self.weighting.factors is None and not self.weighting.is_balanced:
            return own
        return self._class_weighted(self.values[rows, 0], own, holdout)

    def _class_weighted(self, codes: Array, own: Array | None, holdout: Holdout | None) -> Array | None:
        """The sample weights `own` of rows of these classes, times the weights of the classes."""
        if self.weighting.factors is not None:
            return self.weighting.factors[codes] * (1 if own is None else own)
        if not self.weighting.is_balanced:
            return own
        totals = self.totals[0][codes]
        if holdout is not None and len(codes):  # a group that is held out adds nothing to its class's total
            each = np.ones(self.count) if self.sample_weights is None else self.sample_weights[: self.count]
            by_group_and_class = sparse.csr_array((each, (holdout.of_rows, self.values[: self.count, 0])))
            totals -= by_group_and_class[holdout.of_queries, codes]
        return np.divide(1 if own is None else own, totals, out=np.zeros(totals.shape), where=totals > 0)

    def subset(self, rows: Array) -> Self:
        weights = super().weights_of(rows)
        return self._of_codes(self.values[rows], weights, self.classes, self.class_weight, self.weighting)

    def extended(self, y: Array, weights: Array | None, class_weight: ClassWeight, announced: Any) -> Self:
        """New targets, with these rows after ours. If there are new classes, all rows are numbered again."""
        classes = _joined_classes(y, announced, self.classes)
        known = self
        if any(len(new) > len(old) for new, old in zip(classes, self.classes, strict=True)):
            known = self._of_codes(
                _codes(classes, self.decoded(self.values[: self.count])),
                None if self.sample_weights is None else self.sample_weights[: self.count],
                classes,
                class_weight,
                ClassWeighting.of(class_weight, classes),
            )
        codes = _codes(known.classes, y)
        grown = known._with_more(codes, weights)
        totals = [np.array(each) for each in known.totals]
        for own, column in zip(totals, codes.T, strict=True):
            np.add.at(own, column, 1 if weights is None else weights)
        return replace(grown, totals=totals)

    def joined(self, others: Sequence[Self]) -> Self:
        shards = [self, *others]
        outputs = zip(*(shard.classes for shard in shards), strict=True)
        classes = [reduce(np.union1d, labels) for labels in outputs]
        totals = [np.zeros(len(labels)) for labels in classes]
        for shard in shards:
            for output, labels in enumerate(classes):
                totals[output][np.searchsorted(labels, shard.classes[output])] += shard.totals[output]
        weighting = ClassWeighting.of(self.class_weight, classes)
        return replace(self, classes=classes, totals=totals, weighting=weighting)

    def as_part_of(self, whole: Self, rows: Array) -> tuple[Array, Array | None]:
        outputs = zip(whole.classes, self.classes, self.values[rows].T, strict=True)
        codes = np.stack([np.searchsorted(shared, own)[column] for shared, own, column in outputs], axis=1)
        return codes, whole._class_weighted(codes[:, 0], super().weights_of(rows), holdout=None)


def _codes(classes: list[Array], y: Array) -> Array:
    """Each label's place among the classes of its output, (rows, outputs)."""
    outputs = zip(classes, y.reshape(len(y), -1).T, strict=True)
    return np.stack([np.searchsorted(labels, column) for labels, column in outputs], axis=1)


def _joined_classes(y: Array, announced: Any, known: list[Array] | None) -> list[Array]:
    """For each output, the sorted labels that are in `y`, were `announced`, or are `known` from earlier rows."""
    joined = [np.unique(column) for column in y.reshape(len(y), -1).T]
    if announced is not None and y.ndim == 1:
        announced = [exact_labels(announced, "classes")]
    for more in (announced, known):
        if more is None:
            continue
        if len(more) != len(joined):
            raise DataError(f"y has {len(joined)} outputs, but the classes are for {len(more)}")
        for output, labels in enumerate(map(np.asarray, more)):
            if isinstance(labels.flat[0], str) != isinstance(joined[output][0], str):
                raise DataError("y and the classes mix text with numbers")
            check_comparable(joined[output], labels)
            joined[output] = np.union1d(labels, joined[output])
    return joined
