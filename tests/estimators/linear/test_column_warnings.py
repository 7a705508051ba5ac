"""A warning that names columns can be worded again for other names, as a table's model needs."""

import numpy as np
import pandas as pd
import pytest

from nearline import BasisRegression, LinearDiscriminantAnalysis, LinearRegression, PolynomialBasis
from nearline.runtime.alerts import sent_to

rng = np.random.default_rng(0)
Y = np.arange(40) % 2
NOISE = rng.normal(size=(40, 2))
FLAG = rng.integers(0, 2, 40)
REPEATED = np.column_stack([NOISE, 2 * NOISE[:, 0]])
NAMES = ["mass", "year", "weight"]


def only_warning(model, X):
    messages = []
    with sent_to(lambda message, category: messages.append(message)):
        model.fit(X, Y)
    (message,) = messages
    return message


@pytest.mark.parametrize(
    ("model", "X", "numbered", "named"),
    [
        (LinearRegression(), REPEATED, '"x0", "x2"', '"mass", "weight"'),
        (
            BasisRegression(PolynomialBasis(2, interactions=False)),
            np.column_stack([NOISE, FLAG]),
            '"x2", "x2^2"',
            '"weight", "weight^2"',
        ),
        (LinearDiscriminantAnalysis(), REPEATED, '"x0", "x2"', '"mass", "weight"'),
        (LinearDiscriminantAnalysis(), np.column_stack([Y, NOISE]), '"x0"', '"mass"'),
    ],
    ids=["regression", "polynomial", "Fisher, dependent", "Fisher, perfect"],
)
def test_only_the_names_change(model, X, numbered, named):
    message = only_warning(model, X)
    assert f"the columns {numbered} " in message
    assert message.with_names(NAMES) == message.replace(numbered, named)
    assert message.with_names(NAMES) == only_warning(model, pd.DataFrame(X, columns=NAMES))


def test_long_names_that_differ_only_at_their_ends_are_told_apart():
    question = "{how} did you first hear of us, and would you tell a friend about it"
    names = [f"{question}=yes", "year", f"{question}=no"]
    assert f'"{names[0]}", "{names[2]}"' in only_warning(LinearRegression(), REPEATED).with_names(names)


def test_a_long_list_of_other_names_is_cut_short():
    message = only_warning(LinearRegression(), np.tile(NOISE[:, :1], 23))
    assert '"c18", "c19" and 3 more are' in message.with_names([f"c{j}" for j in range(23)])
