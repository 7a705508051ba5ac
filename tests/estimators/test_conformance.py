import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearline


@pytest.mark.filterwarnings("ignore::UserWarning")  # the checks feed in odd data on purpose
@parametrize_with_checks(
    [
        nearline.NearestNeighbors(),
        nearline.KNeighborsClassifier(),
        nearline.KNeighborsRegressor(weights="distance"),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
