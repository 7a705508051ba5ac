"""`--model logistic`: logistic regression, which is the additive model with straight effects only."""

from typing import Any

import numpy as np

from nearline.estimators.linear.additive.classifier import AdditiveClassifier
from nearline.estimators.linear.additive.model import MOST_STRAIGHT_COLUMNS
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding
from nearline.tables.models.footprints import Footprint
from nearline.tables.models.learners.additive import AdditiveLearner

# What a comparison can afford, in rows × columns². Each fit takes several such products.
_MOST_PRODUCTS = 1e11


class LogisticLearner(AdditiveLearner):
    """Logistic regression, with a slope for each number, an effect for each category, and penalties from the data."""

    title = "logistic regression"
    estimator_types = (AdditiveClassifier,)
    is_straight = True

    def objection_to_time(self, rows: int, width: int) -> str | None:
        if width > MOST_STRAIGHT_COLUMNS or rows * width**2 > _MOST_PRODUCTS:
            return f"{rows:,} rows of {width:,} terms would take too long to solve"
        return None

    def footprint(self, width: int) -> Footprint:
        return super().footprint(width)._replace(terms=width)

    def equations(self, estimator: Any, encoding: Encoding, outputs: list[Any]) -> list[Fields]:
        """A missing number counts as 0 in these, and has a term of its own."""
        names = encoding.names()
        labels = encoding.labels()
        intercepts = np.array(estimator.intercept_, ndmin=1)
        weights = {}
        for term, (column,) in enumerate(estimator.terms_):
            effect = estimator.effect(term)
            (grid,) = effect.grid
            values = effect.values.reshape(len(grid), len(outputs))
            at_zero = np.zeros(len(outputs))
            if column in labels:
                for label, own in zip(encoding.decoded(column, grid), values, strict=True):
                    weights[f"{names[column]}={label or '(missing)'}"] = own
                continue
            if not effect.is_categorical[0]:
                least, _, most = grid[:3]
                weights[names[column]] = (values[2] - values[0]) / (most - least)
                at_zero = values[0] - least * weights[names[column]]
            elif len(grid) and not np.isnan(grid[0]):  # a number that never varied
                at_zero = values[0]
            intercepts = intercepts + at_zero
            if len(grid) and np.isnan(grid[-1]):
                weights[f"{names[column]}=(missing)"] = values[-1] - at_zero
        return [
            {
                "of": output,
                "intercept": float(intercepts[j]),
                "terms": {name: float(own[j]) for name, own in weights.items()},
            }
            for j, output in enumerate(outputs)
        ]
