"""What the two regressions on a basis share."""

from typing import Any

import numpy as np

from nearline.estimators.linear.regression.basis_regression import BasisRegression, BasisRegressionCV
from nearline.runtime.saved import Fields
from nearline.tables.models.planes import PlaneRegressionLearner
from nearline.tables.models.rows import EncodedRows

# Powers of a 0/1 column are all alike, so a basis on a table always has some penalty. Columns are in standard units.
_ALPHAS = (1e-6, 1e-4, 1e-2, 1, 100, 1e4)
ROWS_PER_TERM = 2  # no basis with fewer is tried


class CurveLearner(PlaneRegressionLearner):
    """A learner of a regression on a basis, whose size and penalty are chosen together."""

    estimator_types = (BasisRegression,)

    def make(self, rows: EncodedRows, settings: Fields) -> BasisRegression:
        return BasisRegression(self.basis.make(settings), settings["alpha"])

    def search(self, rows: EncodedRows, basis: Any, **grids: Any) -> BasisRegressionCV:
        """Try the grids and the penalties: by leave-one-out, or in folds where rows must be held out together."""
        few = rows.thinned()
        has_groups = 1 < len(np.unique(few.groups)) < len(few.groups)
        alphas = self.values_to_try("alpha", _ALPHAS)
        search = BasisRegressionCV(basis, alphas=alphas, cv=few.splits() if has_groups else None, **grids)
        return search.fit(few.X, few.y)
