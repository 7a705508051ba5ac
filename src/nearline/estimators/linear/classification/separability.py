"""`check_separability`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_array

from nearline.estimators.base import refuse_dask
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.targets import class_targets, number_classes
from nearline.linear.design.design import Design
from nearline.linear.separability.centered_rows import CenteredRows
from nearline.linear.separability.hulls import NoProof
from nearline.linear.separability.margin import mistake_bound, widest
from nearline.linear.separability.separability import decide
from nearline.linear.summary.summarise import MOST_VALUES
from nearline.runtime import arguments
from nearline.runtime.alerts import sparing_filters, warn
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import DataError, LimitError
from nearline.runtime.hints import Floats, Matrix
from nearline.runtime.parallel.threads import thread_count

_SAME_MARGIN = 1e-6  # a margin within this share of its ceiling counts as the greatest


@dataclass(frozen=True, eq=False)
class Separability:
    """The verdict of `check_separability` on one class against the rest, with its proof.

    The fields that do not belong to the verdict are None. As a condition it is `separable`, and an error if there is
    no verdict.

    Attributes
    ----------
    separable : bool or None
        Whether some plane has every row strictly on its class's side, or None if neither answer could be proved.
    positive_class : label
        The label on the positive side. Of two, it is the later in sorted order.
    coef : array of shape (n_features,) or None
        If separable, the normal of such a plane.
    intercept : float or None
        If separable, that plane's constant: coef·x + intercept is positive for the rows of `positive_class`.
    margin : float or None
        If separable, the distance from that plane to the nearest row.
    mistake_bound : float or None
        If separable, the most updates that a perceptron can need from a zero start. It is (R/γ)², with R and γ
        measured on the rows (x, 1).
    weights : array of shape (n_samples,) or None
        If not separable, weights that are at least 0, sum to 1 in each class, and give both classes the same weighted
        mean. At most n_features + 2 are not 0, and those rows alone cannot be separated.
    reason : str or None
        If there is no verdict, why neither could be proved.

    Examples
    --------
    >>> from nearline import check_separability
    >>> verdict = check_separability([[0], [1], [3]], ["low", "low", "high"])
    >>> bool(verdict), verdict.positive_class, round(verdict.margin, 9)
    (True, 'low', 1.0)
    """

    separable: bool | None
    positive_class: Hashable
    coef: Floats | None = None
    intercept: float | None = None
    margin: float | None = None
    mistake_bound: float | None = None
    weights: Floats | None = None
    reason: str | None = None

    def __bool__(self) -> bool:
        if self.separable is None:
            raise DataError(f"there is no verdict: {self.reason}")
        return self.separable


@documented(LINEAR_ENTRIES)
def check_separability(
    X: Matrix, y: ArrayLike, *, max_margin: bool = False, n_jobs: int | None = None
) -> Separability | dict[Hashable, Separability]:
    """Prove whether some plane has every row strictly on its class's side.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows. Sparse ones are made dense.
    $y_labels
    max_margin : bool, default False
        Whether to find the plane that is furthest from the rows, not just any.
    $n_jobs

    Returns
    -------
    Separability, or dict of them
        For two classes, one result. For more, a result for each label against the rest. Its `separable` is True,
        False or None, and `positive_class` is the label on the positive side: of two, the later in sorted order.

        If True, `coef` and `intercept` are the plane, `margin` is its distance from the nearest row, and
        `mistake_bound` is the most updates that a perceptron can need from a zero start.

        If False, the `weights` of the rows are at least 0, sum to 1 in each class, and give both classes the same
        weighted mean. At most n_features + 2 are not 0, and those rows alone cannot be separated.

        If None, `reason` says why neither could be proved.

    Examples
    --------
    >>> from nearline import check_separability
    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> verdict = check_separability(square, [0, 0, 0, 1])
    >>> verdict.separable, verdict.coef, verdict.intercept
    (True, array([1., 1.]), -1.5)
    >>> verdict = check_separability(square, [0, 1, 1, 0])
    >>> verdict.separable, verdict.weights
    (False, array([0.5, 0.5, 0.5, 0.5]))
    """
    arguments.boolean("max_margin", max_margin)
    values = _checked_dense(X)
    classes, codes = number_classes(class_targets("check_separability", y, len(values)))
    rows = CenteredRows(Design(values, threads=thread_count(n_jobs)))
    labels = classes.tolist()
    if len(labels) == 2:
        return _verdict(rows, codes == 1, labels[1], max_margin=max_margin)
    return {
        label: _verdict(rows, codes == code, label, max_margin=max_margin)
        for code, label in enumerate(labels)
    }


def _checked_dense(X: Any) -> Array:
    """The user's rows as a dense array of finite numbers."""
    refuse_dask(X, "check_separability")
    if sparse.issparse(X):
        if X.shape[0] * X.shape[-1] > MOST_VALUES:
            raise LimitError(
                f"sparse X is made dense here, and the limit is {MOST_VALUES:,} cells; got {X.shape}"
            )
        X = X.toarray()
    with sparing_filters():
        values = real_array(check_array(real_array(X, "X"), ensure_all_finite=False, input_name="X"), "X")
    check_finite(values, "X")
    return values


def _verdict(rows: CenteredRows, is_positive: Array, label: Hashable, *, max_margin: bool) -> Separability:
    """The verdict on the rows of one label against all others."""
    try:
        found = decide(rows, is_positive)
    except NoProof as reason:
        return Separability(separable=None, positive_class=label, reason=str(reason))
    if isinstance(found, np.ndarray):
        return Separability(separable=False, positive_class=label, weights=found)
    if max_margin:
        found, ceiling = widest(rows, is_positive, found)
        if not abs(found.margin - ceiling) <= _SAME_MARGIN * ceiling:
            warn(
                f"the plane separates the classes, but rounding may keep its margin, {found.margin:.6g}, from "
                "being the greatest; subtract offsets, and bring the columns to more similar scales"
            )
    return Separability(
        separable=True,
        positive_class=label,
        coef=found.coef,
        intercept=found.intercept,
        margin=found.margin,
        mistake_bound=mistake_bound(rows, found),
    )
