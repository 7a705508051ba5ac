"""What the two regressions on a basis share."""

import math
from typing import Any

import numpy as np

from nearline.estimators.linear.regression.basis_regression import BasisRegression, BasisRegressionCV
from nearline.runtime.saved import Fields
from nearline.tables.models.planes import PlaneRegressionLearner
from nearline.tables.models.rows import INNER_FOLDS, EncodedRows, weights_at

# High powers of a column with few values are dependent, so a chosen penalty is never 0. Columns are in standard units.
_ALPHAS = (1e-6, 1e-4, 1e-2, 1, 100, 1e4)
ROWS_PER_TERM = 2  # no basis with fewer is tried
# One row of each group is enough if that is as many as an inner fold trains on, and not just a handful.
_LEAST_KEPT_SHARE = 1 - 1 / INNER_FOLDS
_FEWEST_KEPT_ROWS = 10
_ENOUGH_TESTED_ROWS = 1000  # inner folds are slow, so no more are tried than it takes to hold out so many


class CurveLearner(PlaneRegressionLearner):
    """A learner of a regression on a basis, whose size and penalty are chosen together."""

    estimator_types = (BasisRegression,)

    def make(self, rows: EncodedRows, settings: Fields) -> BasisRegression:
        return BasisRegression(self.basis.make(settings, rows.encoding), settings["alpha"])

    def search(self, rows: EncodedRows, basis: Any, **grids: Any) -> BasisRegressionCV:
        """Try the grids and the penalties: forward in time, by leave-one-out, or in folds of whole groups.

        Leave-one-out is many times as fast. So if most groups are just one row and its copies, it gets one row of each.
        """
        few = rows.thinned()
        _, firsts = np.unique(few.groups, return_index=True)
        search = BasisRegressionCV(basis, alphas=self.values_to_try("alpha", _ALPHAS), **grids)
        if forward := few.forward_splits():
            n_tested = np.cumsum([len(test) for _, test in forward])
            return search.set_params(cv=forward[: 1 + np.searchsorted(n_tested, _ENOUGH_TESTED_ROWS)]).fit(
                few.X, few.y, few.weights
            )
        n_distinct = len({row.tobytes() for row in few.X})
        if len(firsts) >= max(_LEAST_KEPT_SHARE * n_distinct, _FEWEST_KEPT_ROWS):
            firsts.sort()
            return search.fit(few.X[firsts], few.y[firsts], weights_at(few.weights, firsts))
        if 1 < len(firsts) < len(few.y):
            n_splits = math.ceil(INNER_FOLDS * _ENOUGH_TESTED_ROWS / len(few.y))
            search.set_params(cv=list(few.splits())[:n_splits])
        return search.fit(few.X, few.y, few.weights)
