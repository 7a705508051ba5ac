"""Redraw the pictures of the manual: `python docs/draw_pictures.py`."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from sklearn import datasets

import nearline as nl
from nearline import plots

FOLDER = Path(__file__).parent / "pictures"


def pictures() -> dict[str, Callable]:
    """Each file's name, and the function that draws it on given axes."""
    iris = datasets.load_iris(as_frame=True)
    flowers = iris.data
    species = iris.target_names[iris.target]
    sepals = flowers.iloc[:, :2]
    later = species != "setosa"
    voter = nl.KNeighborsClassifier(15).fit(sepals, species)

    moons = datasets.make_moons(400, noise=0.35, random_state=0)
    chooser = nl.KNeighborsClassifierCV(range(1, 120, 4), weights=["uniform", "distance"]).fit(*moons)

    three = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    perceptron = nl.Perceptron(shuffle=False, trace=True).fit(*three)
    fisher = nl.LinearDiscriminantAnalysis().fit(flowers[later], species[later])

    widths = flowers[later].iloc[:, [1, 3]]
    in_plane = nl.LinearDiscriminantAnalysis().fit(widths, species[later])
    six = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]
    xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, 1, 1, -1]
    with warnings.catch_warnings(action="ignore"):
        cycling = nl.Perceptron(shuffle=False, trace=True).fit(*xor)

    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, (80, 1))
    wave = np.sin(x[:, 0]) + rng.normal(0, 0.2, len(x))
    curve = nl.BasisRegression(nl.PolynomialBasis(5)).fit(x, wave)
    line = nl.LinearRegression().fit(x, wave)
    descent = nl.GradientDescentRegressor(learning_rate=0.001, tol=1e-4).fit(x, 3 * x[:, 0] + 2 + wave / 5)

    apart = datasets.make_blobs(60, centers=[(0, 0), (5, 4)], random_state=0)
    mixed = datasets.make_blobs(30, centers=[(0, 0), (2, 1.5)], random_state=4)
    widest = nl.check_separability(*apart, max_margin=True)
    return {
        "decision_regions": partial(plots.decision_regions, voter, sepals, species),
        "error_against_k": partial(plots.error_against_k, chooser),
        "kd_tree": partial(plots.kd_tree, six, (3, 4.5)),
        "kd_tree_diagram": partial(plots.kd_tree_diagram, six, (3, 4.5)),
        "perceptron_cycle": partial(plots.perceptron_updates, cycling, *xor),
        "fisher_direction": partial(plots.fisher_direction, in_plane, widths, species[later]),
        "perceptron_updates": partial(plots.perceptron_updates, perceptron, *three),
        "fisher_projection": partial(plots.fisher_projection, fisher, flowers[later], species[later]),
        "fitted_curve": partial(plots.fitted_curve, curve, x, wave),
        "residuals": partial(plots.residuals, wave, line.predict(x)),
        "loss_curve": partial(plots.loss_curve, descent),
        "separable": partial(plots.separability_witness, *apart, widest),
        "not_separable": partial(plots.separability_witness, *mixed),
    }


def rentals() -> nl.AdditiveRegressor:
    """A model of simulated bicycle rentals, with a curve, some gaps, categories and a pair."""
    rng = np.random.default_rng(0)
    rows = 3000
    hour = rng.integers(0, 24, rows)
    warmth = rng.uniform(-5, 35, rows)
    sky = rng.integers(0, 4, rows)
    is_working = rng.random(rows) < 0.7
    rush = np.exp(-((hour - 8) ** 2) / 3) + np.exp(-((hour - 17) ** 2) / 3)
    y = 80 * np.sin(np.pi * hour / 24) ** 2 + 70 * rush * is_working - (warmth - 22) ** 2 / 7 - 20 * sky
    X = pd.DataFrame(
        {
            "hour": hour,
            "temperature": np.where(rng.random(rows) < 0.03, np.nan, warmth),
            "sky": pd.Categorical.from_codes(sky, ["clear", "cloud", "rain", "snow"]),
            "day": pd.Categorical(np.where(is_working, "working", "free")),
        }
    )
    return nl.AdditiveRegressor().fit(X, y + rng.normal(300, 30, rows))


def with_one_far_row() -> tuple[np.ndarray, np.ndarray]:
    """Simulated rows near a line, and a last one that lies far out and off it."""
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 10, 39), 18)
    return x[:, None], np.append(2 * x[:-1] + rng.normal(0, 2, 39), 24)


def save(figure: Figure, name: str) -> None:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    # A palette makes the file a third of the size.
    Image.open(png).convert("RGB").quantize(256).save(FOLDER / f"{name}.png", optimize=True)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for name, draw in pictures().items():
        figure = Figure(figsize=(6.8, 4), layout="constrained")
        draw(ax=figure.subplots())
        save(figure, name)
    figure = Figure(figsize=(8, 6), layout="constrained")
    plots.effects(rentals(), ax=figure.subplots(2, 2))
    save(figure, "effects")
    figure = Figure(figsize=(8, 6), layout="constrained")
    X, y = with_one_far_row()
    plots.diagnostics(nl.LinearRegression().fit(X, y), X, y, ax=figure.subplots(2, 2))
    save(figure, "diagnostics")


if __name__ == "__main__":
    main()
