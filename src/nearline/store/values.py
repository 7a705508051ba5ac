"""Models as JSON values that point to arrays, and back. Only the types listed here can be expressed."""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError

# The only classes that a file can name.
MODELS = frozenset(
    {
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
    }
)
# Booleans, numbers, text, bytes, dates and durations.
ARRAY_KINDS = "biufUSMm"


def _model_class(name: str) -> Any:
    return getattr(import_module("nearline"), name)


def is_model(value: object) -> bool:
    """Whether `value` is of one of our own classes, and not of a subclass or a namesake."""
    return type(value).__name__ in MODELS and type(value) is _model_class(type(value).__name__)


def encode(value: Any, keep: Callable[[Array], str], name: str) -> Any:
    """`value` as JSON. `keep` stores an array and returns its name. `name` says what is being encoded."""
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
        arguments, state = (
            {key: encode(item, keep, key) for key, item in part.items()} for part in value.__nearline_save__()
        )
        return {"model": {"class": type(value).__name__, "arguments": arguments, "state": state}}
    if isinstance(value, np.random.RandomState):
        return {"random_state": encode(value.get_state(), keep, name)}
    if name == "cv" and not callable(value):
        return _plain_splitter(value, keep)
    what = "a callable" if callable(value) else f"a {type(value).__name__}"
    raise NearlineError(f"cannot save {name}: it holds {what}, and a model file holds only data")


def _plain_splitter(splitter: Any, keep: Callable[[Array], str]) -> Any:
    """A splitter is needed only for fitting, so it is kept as a record: its name and its plain settings."""
    settings = {
        key: value
        for key, value in getattr(splitter, "__dict__", {}).items()
        if isinstance(value, int | float | str)
    }
    return encode({"splitter": type(splitter).__name__} | settings, keep, "splitter")


def decode(value: Any, fetch: Callable[[str], Array]) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, list):
        return [decode(item, fetch) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    match tag:
        case "float":
            return float(content)
        case "tuple":
            return tuple(decode(content, fetch))
        case "dict":
            return {decode(key, fetch): decode(item, fetch) for key, item in content}
        case "random_state":
            kind, words, position, *rest = decode(content, fetch)
            if position not in range(len(words) + 1):
                raise NearlineError("a random state is out of range")
            generator = np.random.RandomState()
            generator.set_state((kind, words, position, *rest))
            return generator
        case "array":
            return fetch(content)
        case "objects":
            return np.fromiter((decode(item, fetch) for item in content), object, len(content))
        case "model":
            if content["class"] not in MODELS:
                raise NearlineError(f"{content['class']!r} is not a model that this release knows")
            arguments, state = (
                {key: decode(item, fetch) for key, item in content[part].items()}
                for part in ("arguments", "state")
            )
            return _model_class(content["class"]).__nearline_restore__(arguments, state)
    raise NearlineError(f"{tag!r} is not a kind of value that this release knows")
