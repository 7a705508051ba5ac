"""Pictures of what the models did.

Each function draws on the matplotlib axes `ax` and returns them. Without `ax` it opens a new figure, and only then
is pyplot loaded. None changes matplotlib's settings.

Each picture has a module, in which the function checks its input, asks the model, and only then draws. `effects` has
the package `additive`. `drawing` has what they share, `textbook_tree` the tree that two of them show, and `entries`
the common parts of the docstrings.
"""

from nearline.plots.additive.picture import effects
from nearline.plots.choosing_k import error_against_k
from nearline.plots.fisher import fisher_direction, fisher_projection
from nearline.plots.influence import diagnostics
from nearline.plots.losses import loss_curve
from nearline.plots.perceptron import perceptron_updates
from nearline.plots.regions import decision_regions
from nearline.plots.regression import fitted_curve, residuals
from nearline.plots.tree import kd_tree
from nearline.plots.tree_diagram import kd_tree_diagram
from nearline.plots.witness import separability_witness

__all__ = [
    "decision_regions",
    "diagnostics",
    "effects",
    "error_against_k",
    "fisher_direction",
    "fisher_projection",
    "fitted_curve",
    "kd_tree",
    "kd_tree_diagram",
    "loss_curve",
    "perceptron_updates",
    "residuals",
    "separability_witness",
]


def __dir__() -> list[str]:
    return list(__all__)
