"""Calling scikit-learn's scorers and splitters, or the user's own, for the estimators that choose their settings."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from nearline.runtime.alerts import sparing_filters, warn
from nearline.runtime.arrays import Array, refuse_masked
from nearline.runtime.saved import Fields

UNWEIGHTED = "the scoring function takes no sample_weight, so the scores are not weighted"


def is_routing_enabled() -> bool:
    """Whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def rows_of(values: Any, rows: Array | slice) -> Any:
    """Some rows of an array, sparse matrix, data frame or list, in the same kind of container."""
    if isinstance(rows, slice) and rows == slice(None):
        return values
    (values,) = indexable(values)
    if hasattr(values, "iloc"):  # pandas
        with sparing_filters():
            return values.iloc[rows]
    if isinstance(values, list | tuple):
        return [values[row] for row in np.arange(len(values))[rows]]
    if hasattr(values, "take") and not isinstance(values, np.ndarray):  # Arrow
        return values.take(rows)
    return values[rows]


class Scorer:
    """One fit's use of a scikit-learn scorer. If that cannot take weights, it is called without, after a warning.

    A scorer object does not publish whether its metric takes weights, so the first call finds out.
    """

    def __init__(self, scorer: Callable[..., Any]) -> None:
        self._scorer = scorer
        self._takes_weights = True

    def declines_weights(self) -> bool:
        """Whether metadata routing is on, and the scorer has asked not to be given `sample_weight`."""
        if not is_routing_enabled():
            return False
        requests = get_routing_for_object(self._scorer).score.requests
        return requests.get("sample_weight") not in (None, True, "sample_weight")

    def __call__(self, model: Any, X: Any, y: Any, metadata: Fields) -> float:
        """The score of the model on these rows. `metadata` has the scorer's keywords, such as `sample_weight`."""
        with _turn_for(self._scorer):
            return self._score(model, X, y, metadata)

    def _score(self, model: Any, X: Any, y: Any, metadata: Fields) -> float:
        if self._takes_weights and "sample_weight" in metadata:
            try:
                return float(self._scorer(model, X, y, **metadata))
            except TypeError as error:
                if "unexpected keyword argument 'sample_weight'" not in str(error):
                    raise
            self._takes_weights = False
            warn(UNWEIGHTED)
        others = {name: value for name, value in metadata.items() if name != "sample_weight"}
        return float(self._scorer(model, X, y, **others))


def splits_of(splitter: Any, X: Any, y: Any, *groups: Any, **metadata: Any) -> list[tuple[Array, Array]]:
    """The rows to train on and the rows held out, for each of a splitter's folds."""
    refuse_masked([*groups, metadata.get("groups")], "groups")
    with _turn_for(splitter):
        return list(splitter.split(X, y, *groups, **metadata))


def _turn_for(helper: object) -> AbstractContextManager[None]:
    """The context in which to call a scorer or splitter: threads take turns at scikit-learn's, not at the user's."""
    return sparing_filters() if type(helper).__module__.startswith("sklearn.") else nullcontext()
