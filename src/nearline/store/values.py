"""Models as JSON values that point to arrays, and back. Only the types listed here can be expressed.

What JSON has itself is written as it is. Any other value is an object with one key, which names its kind:
`{"tuple": [1, 2]}`, `{"array": "0.npy"}`. Decoding builds only those kinds, and the classes in `MODELS` and
`PARTS`.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol, Self

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields
from nearline.store.migrations import ModelRecord, migrate

# The public classes that a file can name.
MODELS = frozenset(
    {
        "AdditiveClassifier",
        "AdditiveRegressor",
        "BasisRegression",
        "BasisRegressionCV",
        "GaussianBasis",
        "GradientDescentRegressor",
        "KDTree",
        "KNeighborsClassifier",
        "KNeighborsClassifierCV",
        "KNeighborsRegressor",
        "KNeighborsRegressorCV",
        "KNeighborsTransformer",
        "KernelPerceptron",
        "LearnedMetric",
        "LinearDiscriminantAnalysis",
        "LinearRegression",
        "NearestNeighbors",
        "Perceptron",
        "PolynomialBasis",
        "RadiusNeighborsClassifier",
        "RadiusNeighborsRegressor",
        "RadiusNeighborsTransformer",
        "Ridge",
        "RidgeCV",
        "TableModel",
        "VectorIndex",
    }
)
# The only others, each with its module and its name there. The blends and the terms are a table's estimators.
PARTS = {
    "BallTree": "nearline.neighbors.BallTree",
    "BlendClassifier": "nearline.estimators.blend.BlendClassifier",
    "BlendRegressor": "nearline.estimators.blend.BlendRegressor",
    "cKDTree": "nearline.spatial.cKDTree",
    "neighbors.KDTree": "nearline.neighbors.KDTree",
    "TermsRegression": "nearline.estimators.linear.regression.terms.TermsRegression",
}
_CLASS_NAMES = MODELS | PARTS.keys()
# Booleans, numbers, text, bytes, dates and durations.
ARRAY_KINDS = "biufUSMm"


class Savable(Protocol):
    """One of nearline's models. `runtime.saved` says what the two methods must do."""

    def __nearline_save__(self) -> tuple[Fields, Fields]: ...

    @classmethod
    def __nearline_restore__(cls, arguments: Fields, state: Fields, /) -> Self: ...


def _model_class(name: str) -> type[Savable]:
    """The class of this name. Only its own module is imported, so a `KDTree` needs no scikit-learn."""
    module, _, own_name = PARTS.get(name, f"nearline.{name}").rpartition(".")
    return getattr(import_module(module), own_name)


def _name_in_files(kind: type) -> str | None:
    """The name by which a file knows one of our own classes. None for any other, such as a subclass or a namesake."""
    names = (name for name in _CLASS_NAMES if name.rpartition(".")[2] == kind.__name__)
    return next((name for name in sorted(names) if _model_class(name) is kind), None)


def is_model(value: object) -> bool:
    """Whether `value` is of one of our own classes."""
    return _name_in_files(type(value)) is not None


def encode(value: Any, keep: Callable[[Array], str], name: str) -> Any:
    """Return `value` as JSON.

    `keep` stores an array and returns the name of its member. `name` is the argument or field that holds `value`.
    """
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = float(value) if value.dtype.kind == "f" else value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if isinstance(value, list | tuple):
        items = [encode(item, keep, name) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, range):
        return list(value)
    if isinstance(value, dict):
        return {"dict": [[encode(key, keep, name), encode(item, keep, name)] for key, item in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
        return {"array": keep(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.ndim == 1:
        return {"objects": encode(value.tolist(), keep, name)}
    if is_model(value):
        return {"model": _encode_model(value, keep)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": encode(value.get_state(), keep, name)}
    if name == "cv" and not callable(value):
        return _encode_splitter(value, keep)
    what = "a callable" if callable(value) else f"a {type(value).__name__}"
    raise ModelFileError(f"cannot save {name}: it holds {what}, and a model file holds only data")


def _encode_model(model: Savable, keep: Callable[[Array], str]) -> Fields:
    arguments, state = model.__nearline_save__()
    return {
        "class": _name_in_files(type(model)),
        "arguments": {name: encode(value, keep, name) for name, value in arguments.items()},
        "state": {name: encode(value, keep, name) for name, value in state.items()},
    }


def _encode_splitter(splitter: object, keep: Callable[[Array], str]) -> Any:
    """Return a splitter's name and plain settings as JSON. That is enough, since only fitting needs it."""
    settings = {
        key: value
        for key, value in getattr(splitter, "__dict__", {}).items()
        if isinstance(value, int | float | str)
    }
    return encode({"splitter": type(splitter).__name__} | settings, keep, "splitter")


def decode(
    value: Any, fetch: Callable[[str, bool], Array], file_version: int, *, are_rows: bool = False
) -> Any:
    """Return the value that `encode` turned into this JSON, with each model in it brought up to date.

    `fetch` returns the array in the member of a given name, and is told whether it holds the rows of an index: the
    field `rows` of a model's state. `file_version` is the format version in the file's header.
    """

    def decode_part(part: Any, are_rows: bool = are_rows) -> Any:
        return decode(part, fetch, file_version, are_rows=are_rows)

    if isinstance(value, list):
        return [decode_part(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "float":
            return float(content)
        case "tuple":
            return tuple(decode_part(content))
        case "dict":
            return {decode_part(key): decode_part(item) for key, item in content}
        case "random_state":
            return _restore_random_state(*decode_part(content))
        case "array":
            return fetch(content, are_rows)
        case "objects":
            return np.fromiter((decode_part(item) for item in content), dtype=object, count=len(content))
        case "model":
            record = ModelRecord(
                class_name=content["class"],
                arguments={
                    name: decode_part(item, are_rows=False) for name, item in content["arguments"].items()
                },
                state={name: decode_part(item, name == "rows") for name, item in content["state"].items()},
            )
            return _restore_model(migrate(record, file_version))
    raise ModelFileError(f"{kind!r} is not a kind of value that this release knows")


def _restore_model(record: ModelRecord) -> Savable:
    if record.class_name not in _CLASS_NAMES:
        raise ModelFileError(f"{record.class_name!r} is not a model that this release knows")
    return _model_class(record.class_name).__nearline_restore__(record.arguments, record.state)


def _restore_random_state(
    algorithm: str, words: Array, position: int, has_gauss: int, cached_gaussian: float
) -> np.random.RandomState:
    """The generator whose `get_state()` gave these values."""
    if position not in range(len(words) + 1):  # NumPy would read beyond the words
        raise ModelFileError("a random state is out of range")
    generator = np.random.RandomState()
    generator.set_state((algorithm, words, position, has_gauss, cached_gaussian))
    return generator
