"""From the arguments of `Perceptron` and its checked rows to the fitted model, and its place in a model file.

The model keeps the learners' `Progress` beside its plane, so that `partial_fit` goes on exactly where training stopped,
even if the plane that answers is an average or the one in the pocket.
"""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils.class_weight import compute_class_weight

from nearline.estimators.linear.classification.classifiers import PlaneClassifier
from nearline.estimators.linear.classification.mistake_driven import MistakeDriven
from nearline.estimators.linear.model import as_dense
from nearline.estimators.rows import Block
from nearline.estimators.targets import check_some_weight
from nearline.linear.design.design import Design
from nearline.linear.design.plane import Plane
from nearline.linear.perceptron.cycles import cycle_length
from nearline.linear.perceptron.over_parts import LabelledPart, train_over_parts
from nearline.linear.perceptron.sources import PrimalSource, grace_epochs
from nearline.linear.perceptron.state import (
    LearnerClasses,
    PerceptronSettings,
    Progress,
    TrainingResult,
    WeightedLabels,
)
from nearline.linear.perceptron.training import Trainer
from nearline.linear.perceptron.watchers import EarlyStopping, Pocket, Trace
from nearline.runtime import arguments
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.errors import ArgumentError
from nearline.runtime.hints import Matrix
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.saved import Fields

_OPTIONS_THAT_WATCH = ("early_stopping", "trace", "pocket")  # they need all the rows in memory

Penalty: TypeAlias = Literal["l2", "l1", "elasticnet"] | None
ClassWeight: TypeAlias = Mapping[Hashable, float] | Literal["balanced"] | None


class _TrainingPlan(NamedTuple):
    """One run of epochs, as the arguments describe it."""

    settings: PerceptronSettings
    start: Progress
    classes: LearnerClasses
    seed: int
    epochs: int
    verify: bool  # whether to look afterwards if any mistake is left


class _WatchedRun(NamedTuple):
    """How a run of epochs ended, and what its watchers found."""

    result: TrainingResult
    pocket: Array | None = None  # its planes
    cycle_length: int = 0


class PerceptronFitting(PlaneClassifier, MistakeDriven):
    """The training of the primal perceptron. `Perceptron` describes the arguments."""

    penalty: Penalty
    alpha: float
    l1_ratio: float
    verbose: int
    early_stopping: bool
    validation_fraction: float
    class_weight: ClassWeight
    average: bool
    pocket: bool
    trace: bool
    _progress: Progress
    _is_conditioned = False  # the textbook's update is in the user's features

    def _starting_progress(
        self, coef_init: Matrix | None = None, intercept_init: Matrix | None = None
    ) -> Progress:
        """The progress of learners that start from the user's planes, or from zero."""
        planes = np.zeros((len(self._learner_labels()), self._width() + 1))
        if coef_init is not None:
            _copy_start("coef_init", coef_init, into=planes[:, :-1])
        if intercept_init is not None:
            _copy_start("intercept_init", intercept_init, into=planes[:, -1])
        return Progress.starting_at(planes)

    def _resumed_progress(self) -> Progress:
        """The progress that training goes on from: where it stopped, unless the user has set the coefficients since."""
        current = np.column_stack([as_dense(self.coef_), self.intercept_])
        return (
            self._progress if np.array_equal(current, self._coefficients) else Progress.starting_at(current)
        )

    def _train(self, rows: Parts[Block], start: Progress, *, is_whole_fit: bool) -> TrainingResult:
        """Train for a whole fit, or for one epoch, and keep the result."""
        plan = self._plan(rows, start, is_whole_fit=is_whole_fit)
        watching = [name for name in _OPTIONS_THAT_WATCH if arguments.boolean(name, getattr(self, name))]
        if rows.is_local or watching:
            result, planes, cycle = self._train_in_memory(rows.whole(" or ".join(watching)), plan)
        else:
            result, planes, cycle = _WatchedRun(self._train_over_parts(rows, plan))
        self._record(result, cycle)
        progress = result.progress
        self._keep_progress(progress)
        if planes is None:
            planes = progress.sums / progress.steps[:, None] if self.average else progress.planes
        self._keep_plane(Plane(np.zeros(self._width()), planes[:, :-1].copy(), planes[:, -1].copy()), planes)
        if self.verbose:
            for epoch, (mistakes, loss) in enumerate(result.history, 1):
                print(f"Epoch {epoch}: {mistakes:.0f} mistakes, loss {loss:g}")
        return result

    def _keep_progress(self, progress: Progress) -> None:
        self._progress = progress
        self.t_ = float(progress.steps.max() + 1)

    def _plan(self, rows: Parts[Block], start: Progress, *, is_whole_fit: bool) -> _TrainingPlan:
        """Check the arguments, and count the rows and the weight of each class."""
        sums = rows.map_reduce(partial(_count_and_totals, len(self.classes_)), np.add)
        count = int(sums[0])
        totals = sums[1:]
        classes = self._learner_classes(totals)
        check_some_weight(self.__sklearn_is_fitted__() or totals.any())
        settings, epochs = self._schedule(count, grace_epochs(count, self._width()))
        return _TrainingPlan(
            settings=self._with_penalties(settings),
            start=start,
            classes=classes,
            seed=self._seed() + int(start.steps.max()),  # each call of partial_fit gets a new order
            epochs=epochs if is_whole_fit else 1,
            verify=is_whole_fit,
        )

    def _learner_classes(self, totals: Array) -> LearnerClasses:
        """Each learner's class and its class weights, as scikit-learn sets them for classes of these total weights."""
        factors = np.ones(len(self.classes_))
        if self.class_weight == "balanced":
            factors = np.divide(totals.mean(), totals, out=factors, where=totals > 0)
        elif self.class_weight is not None:
            factors = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        if not (np.isfinite(factors).all() and factors.min() >= 0):
            raise ArgumentError("class_weight must hold finite weights of at least 0")
        labels = self._learner_labels()
        negative_weights = factors[:1] if len(labels) == 1 else np.ones(len(labels))
        return LearnerClasses(labels, factors[labels], negative_weights)

    def _with_penalties(self, settings: PerceptronSettings) -> PerceptronSettings:
        """The settings with the penalties and the averaging that the arguments ask for."""
        penalty = arguments.choice("penalty", self.penalty, [None, "l2", "l1", "elasticnet"])
        l1_ratio = arguments.number("l1_ratio", self.l1_ratio, 0, 1, "[]")
        l1_share = {"l1": 1.0, "l2": 0.0}.get(penalty, l1_ratio)
        alpha = arguments.number("alpha", self.alpha)
        strength = 0.0 if penalty is None else alpha * settings.rate
        averages = arguments.boolean("average", self.average)
        has_pocket = arguments.boolean("pocket", self.pocket)
        if averages and has_pocket:
            raise ArgumentError("choose one of average and pocket")
        decay = max(0.0, 1 - (1 - l1_share) * strength)
        return settings._replace(decay=decay, l1_step=l1_share * strength, averages=averages)

    def _train_over_parts(self, rows: Parts[Block], plan: _TrainingPlan) -> TrainingResult:
        designer = self._designer()
        parts = rows.map(
            lambda block: LabelledPart(designer(block.X), WeightedLabels.of(block.y, block.weights))
        )
        return train_over_parts(
            parts,
            plan.settings,
            plan.start,
            plan.classes,
            seed=plan.seed,
            epochs=plan.epochs,
            verify=plan.verify,
        )

    def _train_in_memory(self, block: Block, plan: _TrainingPlan) -> _WatchedRun:
        """Train with any watchers, and after a whole fit look for a cycle."""
        design = self._design(block.X)
        settings = plan.settings
        weights = block.weights
        stopping = None
        if self.early_stopping:  # the held-out rows take the place of the loss
            stopping = self._early_stopping(design, block, plan)
            weights = stopping.training_weights
            settings = settings._replace(tolerance=-np.inf)
        labels = WeightedLabels.of(block.y, weights)
        pocket = None
        if self.pocket:
            best = self._coefficients if self.__sklearn_is_fitted__() else plan.start.planes
            pocket = Pocket(design, labels, plan.classes, best)
            settings = settings._replace(log_stride=pocket.stride)
        trace = None
        if self.trace:
            trace = Trace(plan.classes.labels, plan.start.steps, design.count)
            settings = settings._replace(log_stride=1)
        watchers = [each.watch for each in (trace, pocket) if each is not None]
        source = PrimalSource(design)
        trainer = Trainer(source, labels, settings, watchers=watchers, must_stop=stopping)
        result = trainer.run(
            plan.start,
            plan.classes,
            seed=plan.seed,
            epochs=plan.epochs,
            threads=design.threads,
            verify=plan.verify,
        )
        if not np.isfinite(result.history).all():
            design.check_finite()
        elif pocket is not None:
            pocket.offer_each(result.progress.planes)
        if trace is not None:
            self.trace_ = trace.updates(self.classes_, design.width)
        cycle = cycle_length(source, labels, settings, result) if plan.verify else 0
        return _WatchedRun(result, None if pocket is None else pocket.planes, cycle)

    def _early_stopping(self, design: Design, block: Block, plan: _TrainingPlan) -> EarlyStopping:
        """The test on a share of each class's rows that is held out."""
        fraction = arguments.number("validation_fraction", self.validation_fraction, 0, 1, "()")
        with sparing_filters():
            _, held_out = train_test_split(
                np.arange(design.count), test_size=fraction, stratify=block.y, random_state=plan.seed
            )
        return EarlyStopping(
            design,
            block.y,
            block.weights,
            held_out,
            tolerance=plan.settings.tolerance / design.count,
            patience=plan.settings.stale_epochs,
        )

    def _state(self) -> Fields:
        return super()._state() | self._stored_record() | {"progress": self._progress.saved()}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self._restore_record(state)
        learners = len(self._coefficients)
        self._keep_progress(Progress.restored(state["progress"], learners=learners, width=self._width()))


def _copy_start(name: str, value: Matrix, into: Array) -> None:
    """Copy an argument that holds starting values, which must be finite and of the right shape."""
    given = real_array(as_dense(value), name)
    if given.shape != into.shape and not (len(into) == 1 and given.size == into.size):
        raise ArgumentError(f"Provided {name} does not match the data: its shape must be {into.shape}")
    into[:] = given.reshape(into.shape)
    check_finite(into, name)


def _count_and_totals(classes: int, block: Block) -> Array:
    """The number of rows, and then the weight of each class."""
    return np.append(float(len(block.y)), np.bincount(block.y, block.weights, classes))
