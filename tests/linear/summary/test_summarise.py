"""The two routes from rows to their summary."""

import numpy as np
from numpy.testing import assert_allclose

from nearline.linear.design import design
from nearline.linear.design.design import Design
from nearline.linear.summary import summarise
from nearline.linear.summary.cross_products import by_cross_products
from nearline.linear.summary.observations import Observations


def test_both_routes_summarise_alike(monkeypatch):
    monkeypatch.setattr(design, "_CHUNK_VALUES", 500)
    rng = np.random.default_rng(0)
    X = rng.integers(-99, 99, (2000, 7)) / 32
    y = X @ rng.normal(size=7) + rng.normal(size=2000)
    observations = Observations(
        Design(X + 1e9), y[:, None], weights=rng.random(2000), groups=rng.integers(0, 3, 2000), group_count=4
    )
    quick = by_cross_products(observations, will_refine=False)
    sound = summarise._by_reflections(observations)
    assert_allclose(quick.factor.T @ quick.factor, sound.factor.T @ sound.factor, atol=1e-9)
    assert_allclose((quick.origin - sound.origin) + quick.offset, sound.offset, atol=1e-13)
    assert_allclose(quick.remainder, sound.remainder, rtol=1e-12)
    assert_allclose(quick.weights, sound.weights, rtol=1e-12)
