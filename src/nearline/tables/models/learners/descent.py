"""`--model descent`: linear regression by gradient descent."""

from collections.abc import Iterator
from typing import Any

from nearline.estimators.linear.regression.gradient_descent import GradientDescentRegressor
from nearline.runtime.saved import Fields
from nearline.tables.models.learner import ReportPicture
from nearline.tables.models.planes import PlaneRegressionLearner, loss_picture
from nearline.tables.models.rows import EncodedRows


class DescentLearner(PlaneRegressionLearner):
    """Gradient descent on all rows at each step, which a summary of them is enough for."""

    title = "linear regression by gradient descent"
    estimator_types = (GradientDescentRegressor,)
    setting_names = ("max_iter", "learning_rate")
    is_in_auto = False  # at best it finds the model of linear regression

    def objection_to_time(self, rows: int, width: int) -> None:
        """There is none: it solves no system of equations."""

    def make(self, rows: EncodedRows, settings: Fields) -> GradientDescentRegressor:
        return GradientDescentRegressor(**settings)

    def template(self, sample: EncodedRows, settings: Fields) -> Any:
        """The settings are put in after the fit, so that a step is judged on all rows and not on the sample."""
        return self.fit(sample, {}).set_params(**settings)

    def pictures_of_fit(self, estimator: Any) -> Iterator[ReportPicture]:
        yield loss_picture(estimator)
