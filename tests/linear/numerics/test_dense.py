"""Factorisations that are cut into steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearline as nl
from nearline.linear.numerics import dense


@pytest.mark.parametrize("shape", [(200, 90), (70, 90)])
def test_a_factorisation_in_steps_keeps_every_inner_product(shape, monkeypatch):
    monkeypatch.setattr(dense, "_STEP", 50_000)
    matrix = np.random.default_rng(0).normal(size=shape)
    factor, remainder = dense.triangularise(matrix.copy(), targets=1)
    products = factor.T @ factor
    products[-1, -1] += remainder[0] ** 2
    assert_allclose(products, matrix.T @ matrix, atol=1e-11)
    assert not np.tril(factor, -1).any()


@pytest.mark.parametrize("model", [nl.RidgeCV(), nl.LinearDiscriminantAnalysis(shrinkage=0.1)], ids=repr)
def test_a_fit_does_not_depend_on_the_size_of_a_step(model, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 70))
    expected = model.fit(X, X[:, 0] > 0).coef_
    monkeypatch.setattr(dense, "_STEP", 20_000)
    assert_allclose(model.fit(X, X[:, 0] > 0).coef_, expected, rtol=1e-9)
