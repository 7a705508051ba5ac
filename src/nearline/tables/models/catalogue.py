"""The registry of the models that can be fitted to a table, and of their settings.

The command line builds its options from it, and `--help` must be quick. So it imports nothing heavy, and names each
model's class without loading it.

To add a model, write a subclass of `Learner` in a file of its own in `learners`, and add a line to `MODELS`. A
setting that is new needs a line in `SETTINGS` to become a flag.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

if TYPE_CHECKING:
    from collections.abc import Container

    from nearline.tables.models.learner import Learner

Task: TypeAlias = Literal["classification", "regression"]
ErrorKind: TypeAlias = Literal["plain", "hc3"]
BasisName: TypeAlias = Literal["polynomial", "gaussian"]

TASKS: tuple[Task, ...] = get_args(Task)
BASES: tuple[BasisName, ...] = get_args(BasisName)
ERROR_KINDS: tuple[ErrorKind, ...] = get_args(ErrorKind)
AUTO = "auto"  # in place of a model's name, it asks for a comparison


class Listing(NamedTuple):
    """A model's line in the registry."""

    home: str  # its class, as "module:Class"
    tasks: tuple[Task, ...]
    home_in_auto: str | None = None  # a subclass with other defaults, which "auto" enters in its place
    home_with_terms: str | None = None  # the class that takes its place if the user writes its terms

    def load(self) -> "type[Learner]":
        """Import the model's class."""
        return resolve_name(self.home)

    def load_for(self, settings: "Container[str]") -> "type[Learner]":
        """Import the class for a model that has settings of these names."""
        return resolve_name(
            self.home_with_terms if self.home_with_terms and "terms" in settings else self.home
        )

    def load_for_auto(self) -> "type[Learner]":
        """Import the class that "auto" enters."""
        return resolve_name(self.home_in_auto or self.home)


class Setting(NamedTuple):
    """A setting that the user may fix, as the command line offers it. The estimator makes the full check."""

    type: type[int] | type[float] | type[str]
    help: str
    least: int | None = None
    most: int | None = None
    choices: tuple[str, ...] = ()  # of a setting whose type is `str`
    short_flag: str | None = None


_LEARNERS = "nearline.tables.models.learners"

# The simplest model comes first, because the earlier one wins a tie.
MODELS = {
    "fisher": Listing(f"{_LEARNERS}.fisher:FisherLearner", ("classification",)),
    "perceptron": Listing(f"{_LEARNERS}.perceptron:PerceptronLearner", ("classification",)),
    "linear": Listing(
        f"{_LEARNERS}.linear:LinearLearner",
        ("regression",),
        home_with_terms=f"{_LEARNERS}.terms:TermsLearner",
    ),
    "logistic": Listing(f"{_LEARNERS}.logistic:LogisticLearner", ("classification",)),
    "polynomial": Listing(f"{_LEARNERS}.polynomial:PolynomialLearner", ("regression",)),
    "additive": Listing(f"{_LEARNERS}.additive:AdditiveLearner", TASKS),
    "gaussian": Listing(f"{_LEARNERS}.gaussian:GaussianLearner", ("regression",)),
    "knn": Listing(f"{_LEARNERS}.knn:NeighborsLearner", TASKS, f"{_LEARNERS}.knn:ComparedNeighborsLearner"),
    "blend": Listing(f"{_LEARNERS}.blend:BlendLearner", TASKS),
    "descent": Listing(f"{_LEARNERS}.descent:DescentLearner", ("regression",)),
}

SETTINGS = {
    "n_neighbors": Setting(int, "For knn.", least=1, short_flag="-k"),
    "weights": Setting(str, "For knn.", choices=("uniform", "distance", "gaussian")),
    "metric": Setting(str, "For knn.", choices=("euclidean", "manhattan", "chebyshev", "cosine", "learned")),
    "shrinkage": Setting(float, "For fisher.", least=0, most=1),
    "degree": Setting(int, "For a polynomial.", least=1),
    "n_centers": Setting(int, "For Gaussians.", least=1),
    "width": Setting(float, "For Gaussians, in standard deviations."),
    "alpha": Setting(float, "The penalty of linear, polynomial or gaussian.", least=0),
    "max_iter": Setting(int, "The most epochs of perceptron or descent.", least=1),
    "learning_rate": Setting(float, "For descent."),
}


def model_choices() -> list[str]:
    """The values of `--model`: "auto", the models for either task, and then the others."""
    return [AUTO, *sorted(MODELS, key=lambda name: -len(MODELS[name].tasks))]


def models_for(task: str) -> list[str]:
    """The names of the models for a task, the simplest first."""
    return [name for name, listing in MODELS.items() if task in listing.tasks]


def sole_task(model: str) -> Task | None:
    """The task, where the model's name settles it."""
    tasks = MODELS[model].tasks if model in MODELS else TASKS
    return tasks[0] if len(tasks) == 1 else None
