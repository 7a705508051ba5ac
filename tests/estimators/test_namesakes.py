"""Each class has the members and arguments of its namesake, except those that the docs list as absent."""

import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import spatial
from sklearn import discriminant_analysis, linear_model, neighbors

import nearline as nl
from tests.peers import needs_the_scikit_learn_we_follow

X = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=list("abc"))
Y = np.arange(60) % 3
# SciPy comes first, since our KDTree is not scikit-learn's.
MODULES = (spatial, neighbors, linear_model, discriminant_analysis)
NAMES = [name for name in nl.__all__ if any(hasattr(module, name) for module in MODULES)]
CLASSES = [name for name in NAMES if inspect.isclass(getattr(nl, name))]
# Settings under which a namesake has other attributes than by default.
SETTINGS = [
    ("KDTree", {"boxsize": 2}),
    ("LinearDiscriminantAnalysis", {"solver": "eigen"}),
    ("LinearDiscriminantAnalysis", {"solver": "lsqr"}),
    ("LinearDiscriminantAnalysis", {"store_covariance": True}),
    ("LinearRegression", {"positive": True}),
    ("Perceptron", {"early_stopping": True}),
    ("RadiusNeighborsClassifier", {"outlier_label": "most_frequent"}),
    ("RidgeCV", {"cv": 3}),
    ("RidgeCV", {"store_cv_results": True}),
]
OTHER_DEFAULTS = {"Perceptron": {"max_iter", "tol"}, "KDTree": {"workers"}}

pytestmark = [
    needs_the_scikit_learn_we_follow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def namesake(name):
    return next(getattr(module, name) for module in MODULES if hasattr(module, name))


def fitted(kind, settings):
    return kind(X.to_numpy(), **settings) if kind.__name__ == "KDTree" else kind(**settings).fit(X, Y)


def members(model):
    return {name for name in dir(model) if not name.startswith("_") and hasattr(model, name)}


def listed_as_absent(name):
    page = (Path(__file__).parents[2] / "docs" / "differences.md").read_text(encoding="utf-8")
    rows = [
        line.split("|") for line in page.split("## Absent members")[1].splitlines() if line.startswith("|")
    ]
    return {member for row in rows if f"`{name}`" in row[1] for member in re.findall(r"`(\w+)`", row[2])}


def check_arguments(ours, theirs, other_defaults=()):
    """Any call that fits their signature means the same under ours."""
    own = inspect.signature(ours).parameters
    for place, (name, parameter) in enumerate(inspect.signature(theirs).parameters.items()):
        assert name in own, theirs
        assert own[name].kind == parameter.kind, (theirs, name)
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            assert list(own).index(name) == place, (theirs, name)
        if name not in other_defaults:
            assert own[name].default == parameter.default, (theirs, name)


@pytest.mark.parametrize(("name", "settings"), [(name, {}) for name in CLASSES] + SETTINGS, ids=str)
def test_the_members_that_we_lack_are_those_in_the_docs(name, settings):
    ours = fitted(getattr(nl, name), settings)
    theirs = fitted(namesake(name), settings)
    assert members(theirs) - members(ours) == listed_as_absent(name)


@pytest.mark.parametrize("name", ["KDTree", "BallTree"])
def test_the_members_that_scikit_learns_trees_have_beyond_ours_are_in_the_docs(name):
    ours, theirs = (getattr(module, name)(X.to_numpy()) for module in (nl.neighbors, neighbors))
    assert members(theirs) - members(ours) == listed_as_absent(f"neighbors.{name}")


@pytest.mark.parametrize("name", NAMES)
def test_a_constructor_or_function_takes_the_same_arguments(name):
    check_arguments(getattr(nl, name), namesake(name), OTHER_DEFAULTS.get(name, ()))


@pytest.mark.parametrize("name", CLASSES)
def test_every_method_takes_the_same_arguments(name):
    ours = fitted(getattr(nl, name), {})
    theirs = fitted(namesake(name), {})
    for member in members(ours) & members(theirs):
        if callable(getattr(theirs, member)):
            check_arguments(getattr(ours, member), getattr(theirs, member), OTHER_DEFAULTS.get(name, ()))
