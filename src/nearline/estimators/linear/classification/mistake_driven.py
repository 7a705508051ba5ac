"""What the primal and dual perceptrons share: when to stop, and what to tell of it."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from nearline.estimators.base import Estimator
from nearline.linear.perceptron import perceptron
from nearline.linear.perceptron.training import Outcome
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, NearlineError
from nearline.runtime.saved import Fields, saved_array
from nearline.runtime.text import counted, listed

_ORDERS = {False: perceptron.IN_ORDER, True: perceptron.SHUFFLED, "mistakes": perceptron.RANDOM_MISTAKE}


class MistakeDriven(Estimator):
    """The schedule of a perceptron, and its record."""

    max_iter: int | str
    tol: float | str | None
    shuffle: bool | str
    eta0: float
    fit_intercept: bool
    n_iter_no_change: int
    random_state: Any
    classes_: Array
    _takes_sparse = True

    def _learner_labels(self) -> Array:
        return np.arange(len(self.classes_))[len(self.classes_) == 2 :]

    def _schedule(self, rows: int, grace: int) -> tuple[perceptron.Rule, int]:
        """The rule without penalties, and the most epochs. By default no learner stalls in the first `grace`."""
        grace = grace if self.max_iter == "auto" == self.tol else 0
        epochs = 1000 + grace if self.max_iter == "auto" else arguments.integer("max_iter", self.max_iter)
        tol = (
            -np.inf
            if self.tol is None
            else arguments.number("tol", 1e-3 if self.tol == "auto" else self.tol, -np.inf)
        )
        if not isinstance(self.shuffle, bool | np.bool_ | str) or self.shuffle not in _ORDERS:
            raise ArgumentError(f'shuffle must be True, False or "mistakes"; got {self.shuffle!r}')
        rule = perceptron.Rule(
            rate=arguments.number("eta0", self.eta0, ends="()"),
            has_bias=arguments.boolean("fit_intercept", self.fit_intercept),
            order=_ORDERS[self.shuffle],
            decay=1.0,
            toll=0.0,
            averages=False,
            tolerance=tol * rows,
            stale_epochs=arguments.integer("n_iter_no_change", self.n_iter_no_change),
            grace_epochs=grace,
            log_stride=0,
        )
        return rule, epochs

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _record(self, outcome: Outcome, continuing: bool = False) -> None:
        if not (np.isfinite(outcome.history).all() and np.isfinite(outcome.progress.planes).all()):
            raise NearlineError("the perceptron's scores overflowed; scale X down")
        mistakes, losses = outcome.history[:, 0].astype(np.int64), outcome.history[:, 1]
        self.mistakes_: Array = np.append(self.mistakes_, mistakes) if continuing else mistakes
        self.loss_curve_: Array = np.append(self.loss_curve_, losses) if continuing else losses
        self.n_updates_: int = int(outcome.learners["updates"].sum()) + (self.n_updates_ if continuing else 0)
        self.n_iter_, self.converged_ = (
            len(mistakes),
            bool((outcome.learners["status"] == perceptron.CONVERGED).all()),
        )

    def _join_epochs(self, done: int, skip: int) -> None:
        """After `done` epochs and `skip` other calls, the calls of `partial_fit` since were the parts of one more."""
        self.mistakes_, self.loss_curve_ = (
            np.append(record[:done], record[done + skip :].sum())
            for record in (self.mistakes_, self.loss_curve_)
        )
        self.n_iter_, self.converged_ = done + 1, not self.mistakes_[-1]

    def _warn_of_mistakes(self, outcome: Outcome, noisy_remedy: str) -> None:
        left = outcome.learners[outcome.learners["status"] != perceptron.CONVERGED]
        if len(left):
            ran_out = (left["status"] == perceptron.LEARNING).any()
            which = (
                f" for {listed(self.classes_[left['label']])} against the rest"
                if len(self.classes_) > 2
                else ""
            )
            warn(
                f"the perceptron stopped after {counted(self.n_iter_, 'epoch')} with mistakes left{which}, because "
                f"{'it reached max_iter' if ran_out else 'it was no longer improving'}. If the classes are separable "
                "(check_separability tells), scale the columns, or raise max_iter with tol=None; "
                f"if not, {noisy_remedy}",
                ConvergenceWarning,
            )

    def _history(self) -> Fields:
        counts = {"updates": self.n_updates_, "epochs": self.n_iter_, "converged": self.converged_}
        return counts | {"mistakes": self.mistakes_, "losses": self.loss_curve_}

    def _restore_history(self, state: Fields) -> None:
        self.mistakes_, self.loss_curve_ = (
            saved_array(state, "mistakes", (None,), "i"),
            saved_array(state, "losses", (None,)),
        )
        self.n_updates_, self.n_iter_, self.converged_ = (
            int(state["updates"]),
            int(state["epochs"]),
            bool(state["converged"]),
        )
