"""The version of the file format, and the steps that bring a model from an older file up to it.

A model's class reads only the present format. To change what a class saves:

1. Raise `FORMAT_VERSION` by one.
2. Add to `MIGRATIONS`, under the previous version, a function from the old `ModelRecord` to the new one. It is given
   every model in an older file, and returns those of other classes as they are.
3. Run `python -m tests.store.specimens`, which adds files of the new version to the tests.

A model inside another, such as a regression's basis, is migrated and restored first. So the outer model's record holds
it as an object of the present release.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearline.runtime.saved import Fields


class ModelRecord(NamedTuple):
    """One model as a file holds it, with its arrays read. Nothing in it has been checked yet."""

    class_name: str
    arguments: Fields  # of the constructor
    state: Fields  # what was learnt


def _without_calibrated_probabilities(record: ModelRecord) -> ModelRecord:
    """A table's model of version 1 has no map to probabilities, and ranked its models by their score on all rows."""
    if record.class_name != "TableModel":
        return record
    state = record.state
    models = [each | {"brier": None, "n_rows": state["n_rows"], "dropped": False} for each in state["models"]]
    added = {"probability_map": None, "ranked_by": state["scoring"], "models": models}
    return record._replace(state=state | added)


def _without_decision_or_importances(record: ModelRecord) -> ModelRecord:
    """A table's model of version 2 has one score, no time, and intervals of one width.

    Of two classes, the positive one is the rarer, which is the one that the baseline does not guess.
    """
    if record.class_name != "TableModel":
        return record
    state = record.state
    group = record.arguments["group"]
    group = None if group is None else str(group)
    calibration = {"scale": [], "are_independent": True, "bounds": np.array([-np.inf, np.inf])}
    added = {
        "scores": {state["scoring"]: state["score"]},
        "decision": None,
        "group": group,
        "time": None,
        "importances": {},
        "calibration": state["calibration"] | calibration,
        "centres": None,
        "rule": {"positive": int(state["guess"] == 0), "threshold": None},
        "dependence": {"group": group, "time": None, "time_kind": "number"},
        "marks": {"rows": None, "groups": None},
    }
    return record._replace(state=state | added)


def _without_formats(record: ModelRecord) -> ModelRecord:
    """A table's model of version 3 knows the decimal mark and the date order of its table, but no column's format."""
    return (
        record._replace(state=record.state | {"formats": {}}) if record.class_name == "TableModel" else record
    )


def _without_bits(record: ModelRecord) -> ModelRecord:
    """A model of version 4 holds rows of 0 and 1 as a plain array, which is still one of their forms."""
    return record


def _without_inference(record: ModelRecord) -> ModelRecord:
    """A model of version 5 lacks what `_ADDED_IN_6` lists. A table's model has no weights either."""
    state = _ADDED_IN_6.get(record.class_name, {}) | record.state if record.state else record.state
    if record.class_name == "TableModel":
        state["dependence"] = state["dependence"] | {"weight": None, "mean_weight": 1.0}
    return record._replace(state=state)


_UNKNOWN_ROWS = {"seen": np.full(3, np.nan)}
_ADDED_IN_6: dict[str, Fields] = {
    "LinearRegression": _UNKNOWN_ROWS,
    "BasisRegression": _UNKNOWN_ROWS,
    "BasisRegressionCV": _UNKNOWN_ROWS,
    "PolynomialBasis": {"indicators": []},
    "Perceptron": {"cycle": 0},
    "KernelPerceptron": {"cycle": 0, "trace": None},
    "TableModel": {"row_weights": None, "coefficients": [], "anova": [], "inference": None},
}

FORMAT_VERSION = 6
# The function under version n turns a record of version n into one of version n + 1.
MIGRATIONS: dict[int, Callable[[ModelRecord], ModelRecord]] = {
    1: _without_calibrated_probabilities,
    2: _without_decision_or_importances,
    3: _without_formats,
    4: _without_bits,
    5: _without_inference,
}


def migrate(record: ModelRecord, file_version: int) -> ModelRecord:
    """Return a record from a file of `file_version` as the present release would have saved it."""
    for version in range(file_version, FORMAT_VERSION):
        record = MIGRATIONS[version](record)
    return record
