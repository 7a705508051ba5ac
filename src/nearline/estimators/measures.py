"""Accuracy, R² and their relatives, from sums that can be merged, with the jackknife's standard error."""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array

_OF_CLASSES = ("accuracy", "balanced_accuracy", "f1_macro")
_JACKKNIFE_PARTS = 100


class Score(NamedTuple):
    value: float
    stderr: float


class ScoreSums(NamedTuple):
    """All that a task's scores need of some predictions, for each part of the jackknife. They can be merged.

    For classes: how often each is true, predicted, and both. For numbers, in `unit`s: the rows, the sums of the
    target less `center` and of its square, and those of the errors' sizes and squares.
    """

    sums: Array  # (3, parts, classes) or (5, parts)
    center: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, scoring: str, y: Array, predictions: Array, groups: Array) -> "ScoreSums":
        parts, count = (groups % _JACKKNIFE_PARTS).astype(np.intp), _JACKKNIFE_PARTS
        if scoring in _OF_CLASSES:
            classes = int(max(y.max(), predictions.max())) + 1
            cells = ((y, None), (predictions, None), (y, y == predictions))
            return cls(
                np.stack(
                    [
                        np.bincount(parts * classes + c, w, count * classes).reshape(count, -1)
                        for c, w in cells
                    ]
                )
            )
        # No error's square may overflow, even in a block whose targets are all 0.
        unit = float(max(np.abs(y).max(), np.abs(predictions).max() * 1e-100, 1e-300))
        center, errors = np.mean(y / unit), y / unit - predictions / unit
        terms = (None, y / unit - center, (y / unit - center) ** 2, np.abs(errors), errors**2)
        return cls(np.stack([np.bincount(parts, term, count) for term in terms]), center * unit, unit)

    def merge(self, other: "ScoreSums") -> "ScoreSums":
        if self.sums.ndim == 3:
            narrow, wide = sorted((self.sums, other.sums), key=np.size)
            return ScoreSums(wide + np.pad(narrow, ((0, 0), (0, 0), (0, wide.shape[2] - narrow.shape[2]))))
        if other.unit > self.unit:
            return other.merge(self)
        ratio, gap = other.unit / self.unit, other.center / self.unit - self.center / self.unit
        rows, linear, squares, absolute, squared = other.sums * ratio ** np.array([[0], [1], [2], [1], [2]])
        shifted = [rows, linear + rows * gap, squares + gap * (2 * linear + rows * gap), absolute, squared]
        return self._replace(sums=self.sums + shifted)

    def score(self, scoring: str) -> Score:
        sums = self.sums[:, self.sums[0].reshape(_JACKKNIFE_PARTS, -1).any(axis=1)]
        total, count = sums.sum(axis=1, keepdims=True), sums.shape[1]
        with np.errstate(all="ignore"):
            whole, others = (_from_sums(scoring, each, self.unit) for each in (total, total - sums))
            return Score(float(whole[0]), float(others.std() * np.sqrt(count - 1)) if count > 1 else np.nan)


def _from_sums(scoring: str, sums: Array, unit: float) -> Array:
    if scoring not in _OF_CLASSES:
        rows, linear, squares, absolute, squared = sums
        if scoring == "r2":
            spread = squares - linear**2 / rows
            return np.where(spread > 0, 1 - squared / spread, np.nan)
        return -unit * (absolute / rows if scoring == "neg_mean_absolute_error" else np.sqrt(squared / rows))
    true, predicted, right = sums
    if scoring == "accuracy":
        return right.sum(axis=1) / true.sum(axis=1)
    sizes = true if scoring == "balanced_accuracy" else (true + predicted) / 2
    return np.nansum(right / sizes, axis=1) / (sizes > 0).sum(axis=1)
