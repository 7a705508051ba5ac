"""`--model linear`: least squares, with a penalty where there are too few rows for it."""

import numpy as np

from nearline.estimators.linear.regression.least_squares import LinearRegression, Ridge
from nearline.estimators.linear.regression.ridge_cv import RidgeCV
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import MOST_CATEGORIES
from nearline.tables.columns.tallies import Categories, Tallies
from nearline.tables.models.planes import PlaneRegressionLearner
from nearline.tables.models.rows import EncodedRows

_ALPHAS = np.logspace(-4, 4, 9)  # the columns are in standard units
_FEWEST_ROWS = 10  # on fewer, a choice of penalty would be chance


class LinearLearner(PlaneRegressionLearner):
    """Linear regression. On a wide table, leave-one-out or forward splits choose a ridge penalty."""

    title = "linear regression"
    estimator_types = (LinearRegression, Ridge)
    setting_names = ("alpha",)

    def choose(self, rows: EncodedRows) -> Fields:
        if self.fixed or not rows.is_wide() or len(rows.y) < _FEWEST_ROWS:
            return self.fixed
        search = RidgeCV(_ALPHAS)
        if forward := rows.forward_splits():
            search.set_params(cv=forward, scoring="neg_mean_squared_error")
        return {"alpha": float(search.fit(rows.X, rows.y, rows.weights).alpha_)}

    def ignores_encoding(self, tallies: Tallies) -> bool:
        """Least squares does not mind a column's scale, but a penalty does, and so does a gap that gets the mean."""
        return not self.fixed.get("alpha") and not any(
            len(tally.counts) > MOST_CATEGORIES if isinstance(tally, Categories) else tally.missing
            for tally in tallies.values()
        )

    def make(self, rows: EncodedRows, settings: Fields) -> LinearRegression | Ridge:
        return Ridge(**settings) if settings.get("alpha") else LinearRegression()
