"""What the primal and dual perceptrons share: when to stop, and what to tell of it."""

from typing import Literal, TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import Estimator
from nearline.linear.perceptron.state import (
    CONVERGED,
    IN_ORDER,
    LEARNING,
    LOSS,
    MISTAKES,
    RANDOM_MISTAKE,
    SHUFFLED,
    PerceptronSettings,
    TrainingResult,
)
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Seed
from nearline.runtime.saved import Fields, saved_array
from nearline.runtime.text import counted, listed

_ORDERS = {False: IN_ORDER, True: SHUFFLED, "mistakes": RANDOM_MISTAKE}
# What "auto" stands for: scikit-learn's defaults.
_USUAL_EPOCHS = 1000
_USUAL_TOLERANCE = 1e-3
_SEEDS = 2**31

EpochLimit: TypeAlias = int | Literal["auto"]
Tolerance: TypeAlias = float | Literal["auto"] | None
RowOrder: TypeAlias = bool | Literal["mistakes"]


class MistakeDriven(Estimator):
    """The schedule of a perceptron, and the record of its epochs."""

    max_iter: EpochLimit
    tol: Tolerance
    shuffle: RowOrder
    eta0: float
    fit_intercept: bool
    n_iter_no_change: int
    random_state: Seed
    classes_: Array
    mistakes_: Array
    loss_curve_: Array
    n_updates_: int
    trace_: dict[str, Array]
    _takes_sparse = True

    def _learner_labels(self) -> Array:
        """The number of each learner's positive class. Two classes need only one learner."""
        return np.array([1]) if len(self.classes_) == 2 else np.arange(len(self.classes_))

    def _schedule(self, rows: int, grace: int) -> tuple[PerceptronSettings, int]:
        """The settings without penalties, and the most epochs. By default no learner stalls in the first `grace`."""
        if not (self.max_iter == "auto" and self.tol == "auto"):
            grace = 0
        epochs = (
            _USUAL_EPOCHS + grace if self.max_iter == "auto" else arguments.integer("max_iter", self.max_iter)
        )
        tol = -np.inf
        if self.tol is not None:
            tol = _USUAL_TOLERANCE if self.tol == "auto" else arguments.number("tol", self.tol, -np.inf)
        if not isinstance(self.shuffle, bool | np.bool_ | str) or self.shuffle not in _ORDERS:
            raise ArgumentError(f'shuffle must be True, False or "mistakes"; got {self.shuffle!r}')
        settings = PerceptronSettings(
            rate=arguments.number("eta0", self.eta0, ends="()"),
            has_bias=arguments.boolean("fit_intercept", self.fit_intercept),
            order=_ORDERS[self.shuffle],
            decay=1.0,
            l1_step=0.0,
            averages=False,
            tolerance=tol * rows,
            stale_epochs=arguments.integer("n_iter_no_change", self.n_iter_no_change),
            grace_epochs=grace,
            log_stride=0,
        )
        return settings, epochs

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(_SEEDS))

    def _record(self, result: TrainingResult, cycle_length: int) -> None:
        """Keep the record of some epochs. A model that is fitted already adds them to the record that it has."""
        if not (np.isfinite(result.history).all() and np.isfinite(result.progress.planes).all()):
            raise DataError("the perceptron's scores overflowed; scale X down")
        mistakes = result.history[:, MISTAKES].astype(np.int64)
        losses = result.history[:, LOSS]
        updates = int(result.learners["updates"].sum())
        if self.__sklearn_is_fitted__():
            mistakes = np.append(self.mistakes_, mistakes)
            losses = np.append(self.loss_curve_, losses)
            updates += self.n_updates_
        self.mistakes_ = mistakes
        self.loss_curve_ = losses
        self.n_updates_ = updates
        self.cycle_length_ = cycle_length
        self.n_iter_ = len(result.history)
        self.converged_ = bool((result.learners["status"] == CONVERGED).all())

    def _join_epochs(self, *, done: int, skip: int) -> None:
        """Count as one epoch the calls of `partial_fit` that came after `done` epochs and `skip` other calls."""
        self.mistakes_ = np.append(self.mistakes_[:done], self.mistakes_[done + skip :].sum())
        self.loss_curve_ = np.append(self.loss_curve_[:done], self.loss_curve_[done + skip :].sum())
        self.n_iter_ = done + 1
        self.converged_ = not self.mistakes_[-1]

    def _warn_of_mistakes(self, result: TrainingResult, noisy_remedy: str) -> None:
        """Warn if some learner has mistakes left. The `noisy_remedy` is for classes that cannot be separated."""
        left = result.learners[result.learners["status"] != CONVERGED]
        if not len(left):
            return
        why = "it reached max_iter" if (left["status"] == LEARNING).any() else "it was no longer improving"
        which = (
            f" for {listed(self.classes_[left['label']])} against the rest" if len(self.classes_) > 2 else ""
        )
        if self.cycle_length_:
            warn(
                f"the perceptron stopped after {counted(self.n_iter_, 'epoch')} with mistakes left{which}. It has "
                f"entered a cycle of {counted(self.cycle_length_, 'update')}, which more epochs would only repeat; "
                f"{noisy_remedy}",
                ConvergenceWarning,
            )
            return
        warn(
            f"the perceptron stopped after {counted(self.n_iter_, 'epoch')} with mistakes left{which}, because {why}. "
            "If the classes are separable (check_separability tells), scale the columns, or raise max_iter with "
            f"tol=None; if not, {noisy_remedy}",
            ConvergenceWarning,
        )

    def _trace_table(self, field: str, names: list[str]) -> dict[str, Array]:
        """The trace as columns, in which the matrix `field` has become a column for each of the `names`."""
        check_is_fitted(self)
        if not hasattr(self, "trace_"):
            raise ArgumentError(
                f"the model kept no trace of its updates; fit {type(self).__name__}(trace=True)"
            )
        trace = self.trace_
        updates = self.n_updates_ - np.arange(len(trace["row"]))[::-1]
        place = {"update": updates} | {name: trace[name] for name in ("class", "epoch", "row")}
        return place | dict(zip(names, trace[field].T, strict=True)) | {"intercept": trace["intercept"]}

    def _stored_record(self) -> Fields:
        return {
            "trace": getattr(self, "trace_", None),
            "cycle": self.cycle_length_,
            "updates": self.n_updates_,
            "epochs": self.n_iter_,
            "converged": self.converged_,
            "mistakes": self.mistakes_,
            "losses": self.loss_curve_,
        }

    def _restore_record(self, state: Fields) -> None:
        self.mistakes_ = saved_array(state, "mistakes", (None,), "i")
        self.loss_curve_ = saved_array(state, "losses", (None,))
        self.n_updates_ = int(state["updates"])
        self.n_iter_ = int(state["epochs"])
        self.converged_ = bool(state["converged"])
        self.cycle_length_ = arguments.integer("cycle", state["cycle"], least=0)
        if state["trace"] is not None:
            self.trace_ = dict(state["trace"])
