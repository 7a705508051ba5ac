"""The types of what users pass in. Other libraries' objects are protocols, so that none need be imported."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.intp]
Labels: TypeAlias = NDArray[np.generic]  # of classes: numbers, booleans or text


class SparseMatrix(Protocol):
    """A sparse matrix or array of SciPy's."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def toarray(self) -> NDArray[np.generic]: ...


class Splitter(Protocol):
    """A cross-validation splitter of scikit-learn's, such as `KFold`."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


# Data frames and Dask's collections count as `ArrayLike`, since they have `__array__`.
Matrix: TypeAlias = ArrayLike | SparseMatrix
Folds: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
Scoring: TypeAlias = str | Callable[..., float]
Seed: TypeAlias = int | np.random.RandomState | None
