"""`warm_up`, which has a model do ahead of its queries whatever they would otherwise wait for."""

from typing import Protocol, TypeVar

from nearline.runtime.errors import ArgumentError


class Warmable(Protocol):
    """One of nearline's models."""

    def __nearline_warm_up__(self) -> None:
        """Build and compile all that the model's queries can need. No answer may change by it."""


M = TypeVar("M", bound=Warmable)


def warm_up(model: M) -> M:
    """Build and compile all that a model's queries can need, so that none of them pauses for it.

    Otherwise a kernel is compiled when it is first needed, and a tree or stored codes are made once the queries have
    paid for them. A `VectorIndex` stays warm: from then on, its updates do that work for the vectors that they add.

    Parameters
    ----------
    model : estimator, KDTree, VectorIndex or TableModel
        A fitted model of nearline's. A `KDTree` is warmed up for p of 1, 2 and infinity.

    Returns
    -------
    estimator, KDTree, VectorIndex or TableModel
        The same model, whose answers are as they were.

    Examples
    --------
    >>> import nearline
    >>> model = nearline.warm_up(nearline.KNeighborsRegressor(1).fit([[0.0], [10.0]], [5, 7]))
    >>> model.predict([[9]])
    array([7.])
    """
    if not hasattr(model, "__nearline_warm_up__"):
        kind = type(model)
        remedy = "; warm up each of its steps that is" if hasattr(model, "steps") else ""
        raise ArgumentError(
            f"cannot warm up {kind.__module__}.{kind.__name__}, which is not one of nearline's models{remedy}"
        )
    model.__nearline_warm_up__()
    return model
