"""`check_separability`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from nearline.estimators.base import refuse_dask
from nearline.estimators.targets import class_targets, number_classes
from nearline.linear.design.design import Design
from nearline.linear.separability import separability
from nearline.linear.separability.hulls import TooHard
from nearline.linear.separability.witnesses import Points
from nearline.linear.summary.summarise import MOST_VALUES
from nearline.runtime import arguments
from nearline.runtime.alerts import sparing_filters, warn
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.threads import thread_count


@dataclass(frozen=True, eq=False)
class Separability:
    """A verdict and its witness. The fields that do not belong to the verdict are None."""

    separable: bool | None
    positive_class: Any
    coef: Array | None = None
    intercept: float | None = None
    margin: float | None = None
    mistake_bound: float | None = None
    weights: Array | None = None
    reason: str | None = None

    def __bool__(self) -> bool:
        if self.separable is None:
            raise NearlineError(f"there is no verdict: {self.reason}")
        return self.separable


def check_separability(X: Any, y: Any, *, max_margin: bool = False, n_jobs: int | None = None) -> Any:
    """Prove whether some plane has every row strictly on its class's side.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    y : labels, of shape (n_samples,)
    max_margin : bool, default False
        Find the plane that is furthest from the rows, not just any.
    n_jobs : int, optional
        The most threads to use. By default, all usable cores.

    Returns
    -------
    For two classes, a result with the fields below. For more, a dict of results: each label against the rest.

    separable : True, False or None
    positive_class
        The label on the positive side. Of two, it is the later in sorted order.
    coef, intercept, margin, mistake_bound
        If True: the plane, its distance from the nearest row, and the most updates that a perceptron can need
        from a zero start, which is (R/γ)² with R and γ measured on the rows (x, 1).
    weights : array of shape (n_samples,)
        If False: they are at least 0, sum to 1 in each class, and give both classes the same weighted mean.
        At most n_features + 2 are not 0, and those rows alone cannot be separated.
    reason : str
        If None: why neither could be proved.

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
    refuse_dask(X, "check_separability")
    if sparse.issparse(X):
        if X.shape[0] * X.shape[-1] > MOST_VALUES:
            raise NearlineError(
                f"sparse X is made dense here, and the limit is {MOST_VALUES:,} cells; got {X.shape}"
            )
        X = X.toarray()
    with sparing_filters():
        X = real_array(check_array(real_array(X, "X"), ensure_all_finite=False, input_name="X"), "X")
    check_finite(X, "X")
    classes, codes = number_classes(class_targets("check_separability", y, len(X)))
    points, labels = Points(Design(X, threads=thread_count(n_jobs))), classes.tolist()
    if len(classes) == 2:
        return _verdict(points, codes == 1, labels[1], max_margin)
    return {label: _verdict(points, codes == code, label, max_margin) for code, label in enumerate(labels)}


def _verdict(points: Points, is_positive: Array, label: Any, max_margin: bool) -> Separability:
    try:
        found = separability.decide(points, is_positive)
    except TooHard as reason:
        return Separability(None, label, reason=str(reason))
    if isinstance(found, np.ndarray):
        return Separability(False, label, weights=found)
    if max_margin:
        found, ceiling = separability.widest(points, is_positive, found)
        if not abs(found.margin - ceiling) <= 1e-6 * ceiling:
            warn(
                f"the plane separates the classes, but rounding may keep its margin, {found.margin:.6g}, from "
                "being the greatest; subtract offsets, and bring the columns to more similar scales"
            )
    bound = separability.mistake_bound(points, found)
    return Separability(True, label, found.coef, found.intercept, found.margin, bound)
