"""`Learner`, the interface behind which each of a table's models does everything that is its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nearline.estimators.linear.additive.effect import Effect
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import Column
from nearline.tables.columns.tallies import Tallies
from nearline.tables.models.equations import LeastSquares
from nearline.tables.models.footprints import Footprint, TableSize
from nearline.tables.models.rows import CHOOSING_ROWS, EncodedRows
from nearline.tables.models.stream_plans import FromSummaries, StreamAccess, StreamPlan
from nearline.tables.scoring.probabilities import ProbabilityMap

# Scores of classes held at a time: 2 MB, which is enough to hide the cost of a call.
SCORES_AT_ONCE = 1 << 18
_ROWS_PER_CLASS = 20_000  # a class costs at least as much as it would on so many rows, for its coefficients


class Predictions(NamedTuple):
    """For each row, a prediction and how sure it is."""

    values: Array  # numbers, or the numbers of classes
    confidence: Array  # only its order means anything
    is_tied: Array

    def take(self, rows: Array | slice) -> "Predictions":
        """Those of some of the rows."""
        return Predictions(*(field[rows] for field in self))

    @classmethod
    def joined(cls, runs: Iterable["Predictions"]) -> "Predictions":
        """Those of several runs of rows, one after another."""
        return cls(*map(np.concatenate, zip(*runs, strict=True)))


class Background(NamedTuple):
    """What an explanation may say of the training table."""

    encoding: Encoding
    average: Array  # the mean encoded row
    row_numbers: Array  # in the training file, of the rows that the estimator keeps
    probability_map: ProbabilityMap | None = None  # a classifier's, unless its file is older than calibration
    centres: Array | None = None  # what `Learner.centres` gave
    classes: Array | None = None  # the labels

    def shifts_and_scale(self) -> tuple[Array | float, float]:
        """What is added to the score of each class before the highest wins, and the factor on a lead in score."""
        if self.probability_map is None:
            return 0, 1
        return self.probability_map.shifts(), self.probability_map.lead_scale()


class ReportPicture(NamedTuple):
    """A picture for the report. It names its function, because `tables` does not import `plots`."""

    caption: str
    plot: str  # a function of `nearline.plots`
    arguments: tuple[Any, ...]
    x_label: str | None = None  # in place of the function's own
    y_label: str | None = None


class PictureSample(NamedTuple):
    """Rows to which a model may be fitted anew for a picture, in its own encoding."""

    rows: EncodedRows
    classes: Array | None  # the label of each class's number
    caption_end: str  # a full stop, after the size of the sample if it is not the whole table


class Learner(ABC):
    """One of a table's models, as it is entered for a task.

    A learner holds no data and never changes. It makes estimators, and is handed one to answer with. An estimator sees
    encoded rows and numbered classes, and has `fit`, `predict`, `n_features_in_` and for classes `classes_`.

    A subclass sets `title` and `estimator_types`, and writes `make`, `answer` and `explain`. To be fitted to a stream
    it writes `plan_stream`, and otherwise it sets `needs_all_rows`. The rest have defaults. A learner refuses rows by
    raising a `NearlineError`. A comparison then goes on without it, unless it is the only learner or has fixed
    settings.

    A learner's own predictions are the classes with the highest `class_scores`, unless the scoring is balanced. The
    comparison calibrates those scores, so a learner need not.

    Parameters
    ----------
    name : str
        Its name in the catalogue.
    task : {"classification", "regression"}
    fixed : dict
        The settings that are not to be chosen. Those of a model from a file are all fixed.
    """

    title: ClassVar[str]  # as in "The best model is …"
    estimator_types: ClassVar[tuple[type, ...]]  # those that `make` returns
    setting_names: ClassVar[tuple[str, ...]] = ()  # the names of those that the user may fix
    takes_basis: ClassVar[bool] = False  # then the settings of the basis may be fixed too
    takes_weights: ClassVar[bool] = False  # then its rows, runs and summaries may have weights
    is_in_auto: ClassVar[bool] = True
    has_probabilities: ClassVar[bool] = (
        False  # then its classifier has `predict_proba`; else it writes `class_scores`
    )
    reports_warnings: ClassVar[bool] = True  # whether the user gets those of its final fit in memory

    most_row_classes: ClassVar[float] = (
        np.inf
    )  # the rows × classes that a comparison can afford, past two classes
    choosing_rows: ClassVar[int] = CHOOSING_ROWS  # the most rows of a stream's sample that it is given

    # A model that cannot be streamed sets `needs_all_rows`. Messages that say so use the next two, if they are set.
    needs_all_rows: ClassVar[bool] = False
    short_title: ClassVar[str | None] = None
    dask_estimator: ClassVar[str | None] = None  # the name of an estimator to use on a Dask table instead

    def __init__(self, name: str, task: str, fixed: Fields) -> None:
        self.name = name
        self.is_classifier = task == "classification"
        self.fixed = fixed

    # Cost

    def objection_to_time(self, rows: int, width: int) -> str | None:
        """Why a comparison should spare itself this model on so many rows and encoded columns, or None."""
        return None

    def objection_to_size(self, size: TableSize) -> str | None:
        """As `objection_to_time`, but for the number of classes too."""
        if size.classes > 2 and size.classes * max(size.rows, _ROWS_PER_CLASS) > self.most_row_classes:
            return f"{size.rows:,} rows of {size.classes:,} classes would take too long"
        return self.objection_to_time(size.rows, size.width)

    def footprint(self, width: int) -> Footprint:
        """The memory that a fit takes beside the rows."""
        return Footprint(terms=width)

    # Fitting

    def check_columns(self, tallies: Tallies) -> None:  # noqa: B027
        """Refuse a table whose columns, with these tallies of all rows, do not suit the fixed settings."""

    def unusable_cells(
        self, encoding: Encoding, columns: Mapping[str, Column]
    ) -> Iterator[tuple[str, Array, str]]:
        """For each column of numbers that may have some, a mask of the cells that it cannot predict from, and why."""
        return iter(())

    def encoding(self, tallies: Tallies, kinds: dict[str, str]) -> Encoding:
        """The encoding of columns with these tallies. A column's kind is "number", "text", "date" or "time"."""
        return Encoding.of(tallies, with_references=False)

    def choose(self, rows: EncodedRows) -> Fields:
        """All the settings: the fixed ones, and the others as these rows alone suggest."""
        return self.fixed

    def values_to_try(self, setting: str, usual: Iterable[Any]) -> list[Any]:
        """The values among which `choose` picks a setting: the fixed one, or else the usual ones."""
        return [self.fixed[setting]] if setting in self.fixed else list(usual)

    def limited(self, settings: Fields, rows: int) -> Fields:
        """Settings that were chosen on the whole table, made possible for a fit to only so many rows."""
        return settings

    def scale_settings(self, settings: Fields) -> Fields:
        """The settings on which the scale of its confidences and scores depends.

        The winner is fitted again, for its calibration, to folds that chose other values than the final model.
        """
        return only(settings, self.setting_names)

    @abstractmethod
    def make(self, rows: EncodedRows, settings: Fields) -> Any:
        """An unfitted estimator with these settings, for these rows."""

    def fit(self, rows: EncodedRows, settings: Fields) -> Any:
        """An estimator with these settings, fitted to these rows."""
        return self.make(rows, settings).fit(rows.X, rows.y, **rows.weighting())

    def plan_stream(self, sample: EncodedRows, settings: Fields, stream: StreamAccess) -> StreamPlan:
        """How to fit the estimators of all folds to a stream. The settings were chosen on the sample."""
        raise NotImplementedError(f"{type(self).__name__} must write plan_stream, or set needs_all_rows")

    def ignores_encoding(self, tallies: Tallies) -> bool:
        """Whether its predictions would be the same under the encoding of any fold of these columns.

        It must then have no setting to choose, and write `summary_plan`. One pass then serves all folds in memory too.
        """
        return False

    def summary_plan(self, sample: EncodedRows, settings: Fields) -> FromSummaries:
        """How to summarise rows, and to solve for an estimator from that."""
        raise NotImplementedError(f"{type(self).__name__} must write summary_plan")

    # Predicting

    def recognises(self, estimator: Any) -> bool:
        """Whether an estimator from a model file is one that this learner could have made."""
        return isinstance(estimator, self.estimator_types)

    def predict(self, estimator: Any, X: Array) -> Array:
        """The prediction for each encoded row."""
        return estimator.predict(X)

    @abstractmethod
    def answer(self, estimator: Any, X: Array) -> Predictions:
        """The prediction for each encoded row, with its confidence."""

    def class_scores(self, estimator: Any, X: Array) -> Array:
        """A score for each encoded row and each of the estimator's classes: by default, its log probability.

        A vote is given one more voter, who is undecided, so that no class is ruled out.
        """
        shares = estimator.predict_proba(X)
        if voters := self.voters(estimator):
            shares = shares + 1 / (voters * shares.shape[1])
        return np.log(np.maximum(shares, np.finfo(float).tiny))

    def voters(self, estimator: Any) -> int:
        """How many neighbours' votes a classifier's probabilities are the shares of, or 0 if they are no vote."""
        return getattr(estimator, "n_neighbors", 0)

    def may_be_shifted(self, estimator: Any) -> bool:
        """Whether the calibration may favour some classes, which changes predictions.

        Then `explain` must follow the background's map, or like the rows behind a vote, not depend on who wins.
        """
        return self.voters(estimator) > 0

    def interval(self, estimator: Any, X: Array, level: float) -> Array | None:
        """The limits of each prediction, of shape (rows, 2), or None to take them from the held-out errors."""
        return None

    def working_values(self, estimator: Any) -> int:
        """How many numbers it takes to answer for one row, beside the row itself."""
        return len(estimator.classes_) if self.is_classifier else 0

    # Explaining

    @abstractmethod
    def explain(self, estimator: Any, X: Array, background: Background) -> dict[str, Array]:
        """The output columns that give the reasons for each row's prediction. A `runner_up` holds class numbers.

        They include each `contribution_COL`, from which the `reasons` in words are made, or else those `reasons`.
        """

    def needs_centres(self) -> bool:
        """Whether its contributions would not average zero over the training rows. Then it writes `centres`."""
        return False

    def centres(self, estimator: Any, X: Array, background: Background) -> Array:
        """The mean over some training rows of each feature's part in each output, for `explain` to take off."""
        raise NotImplementedError(f"{type(self).__name__} must write centres, since it needs them")

    def explanation_values(self, estimator: Any, encoding: Encoding) -> int:
        """About how many numbers the explanation of one row holds."""
        return len(encoding.features)

    def kept_rows(self, estimator: Any) -> int:
        """How many training rows the estimator keeps, all or none, for an explanation to name."""
        return 0

    def equations(self, estimator: Any, encoding: Encoding, outputs: list[Any]) -> list[Fields]:
        """For each output, what it is `of`, its `intercept` and its `terms`; or nothing, if there is no equation."""
        return []

    def least_squares(self, estimator: Any, encoding: Encoding, written: Encoding) -> LeastSquares | None:
        """What the errors and tests of its equation come from, if it has any. They take their names from `written`."""
        return None

    def effects(self, estimator: Any, encoding: Encoding, level: float) -> list[Effect]:
        """The effects of its terms with their bands, the most important first; or nothing, if it is not additive."""
        return []

    def pictures_of_fit(self, estimator: Any) -> Iterable[ReportPicture]:
        """The report's pictures of the final estimator, if this model is the best."""
        return ()

    def pictures_of_sample(self, sample: PictureSample, final: Any) -> Iterable[ReportPicture]:
        """The report's pictures for which this model, if it is the best, is fitted anew. `final` is its estimator."""
        return ()


def only(settings: Fields, names: Iterable[str]) -> Fields:
    """The settings that have one of these names."""
    return {name: settings[name] for name in names if name in settings}
