"""The quick trials of shrinkage predict what the estimator itself does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearline import LinearDiscriminantAnalysis
from nearline.linear.fisher.shrinkage_trials import predictions_by_shrinkage


@pytest.mark.parametrize("is_balanced", [False, True])
@pytest.mark.parametrize(("width", "shrinkages"), [(6, [0, 0.1, 0.8]), (150, [0.01, 0.4])])
def test_the_trials_are_the_estimators_predictions(width, shrinkages, is_balanced):
    rng = np.random.default_rng(0)
    y = rng.choice([0, 2, 5], 300, p=[0.6, 0.3, 0.1])
    X = 50 + rng.normal(size=(300, width)) @ rng.normal(size=(width, width)) + 0.5 * y[:, None]
    found = predictions_by_shrinkage(X[:100], y[:100], X[100:], shrinkages, is_balanced=is_balanced)
    priors = np.full(3, 1 / 3) if is_balanced else None
    for own, shrinkage in zip(found, shrinkages, strict=True):
        estimator = LinearDiscriminantAnalysis(shrinkage=shrinkage or None, priors=priors)
        assert_array_equal(own, estimator.fit(X[:100], y[:100]).predict(X[100:]))
