"""`Perceptron`."""

from functools import partial
from typing import Any, Self

import numpy as np
import sklearn
from scipy import sparse
from sklearn.model_selection import train_test_split
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.linear.bases import Basis
from nearline.estimators.linear.classification.classifiers import PlaneClassifier
from nearline.estimators.linear.classification.mistake_driven import MistakeDriven
from nearline.estimators.linear.planes import dense
from nearline.estimators.rows import Block, checked_rows, with_class_numbers, with_known_classes
from nearline.estimators.targets import (
    check_some_weight,
    class_targets,
)
from nearline.linear.perceptron.over_parts import Leg, relay
from nearline.linear.perceptron.perceptron import Rule, Truth
from nearline.linear.perceptron.training import Outcome, Primal, Progress, Training, grace_epochs
from nearline.linear.perceptron.watchers import Pocket, Trace, Validation
from nearline.linear.regression.least_squares import Plane
from nearline.runtime import arguments
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array, check_finite, frozen, real_array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import refit, update
from nearline.runtime.saved import Fields, saved_array


class Perceptron(PlaneClassifier, MistakeDriven):
    """The textbook perceptron, in place of `sklearn.linear_model.Perceptron`.

    On each row with y (w·x + b) ≤ 0 it sets w ← w + η y x and b ← b + η y, and it stops at the first epoch without a
    mistake. With many classes, each is trained against the rest.

    Parameters
    ----------
    max_iter, tol : "auto", or as in scikit-learn
        If both are "auto", a few milliseconds of work are spent before a lack of improvement may stop the fit.
        Otherwise "auto" stands for scikit-learn's default: 1000 epochs, and 1e-3.
    shuffle : bool or "mistakes", default True
        Take the rows in order, in a new order each epoch, or one randomly chosen mistake at a time.
    eta0 : float, default 1
        η.
    basis : PolynomialBasis or GaussianBasis, optional
        For a curved boundary.
    average, pocket : bool, default False
        For noisy data: answer with the mean plane over all steps, or the one with the fewest training errors.
    trace : bool, default False
        Keep every update in `trace_`.
    penalty, alpha, l1_ratio, fit_intercept, verbose, n_jobs, random_state, early_stopping, validation_fraction,
    n_iter_no_change, class_weight, warm_start
        As in scikit-learn.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (1, n_features) and (1,), or with n_classes for 1
    converged_ : bool
        Whether the last plane of every class has no mistake left.
    n_updates_, n_iter_, t_ : int
    mistakes_, loss_curve_ : arrays of shape (n_epochs,)
        The mistakes of each epoch, and −Σ y (w·x + b) over them.
    trace_ : dict of arrays with one entry for each update
        `class`, `epoch`, `row`, and `coef` and `intercept` just after it.

    Examples
    --------
    >>> from nearline import Perceptron
    >>> model = Perceptron(shuffle=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_, model.intercept_, model.n_updates_
    (array([[1., 1.]]), array([-3.]), 7)
    """

    basis_: Basis | None = None
    # The names that scikit-learn's perceptron has for this rule, as a case of stochastic gradient descent.
    loss = "perceptron"
    learning_rate = "constant"
    _is_conditioned = False

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int | str = "auto",
        tol: float | str | None = "auto",
        shuffle: bool | str = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        basis: Basis | None = None,
        average: bool = False,
        pocket: bool = False,
        trace: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.basis = basis
        self.average = average
        self.pocket = pocket
        self.trace = trace

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.basis is None
        return tags

    @refit
    def fit(
        self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train on `X`, (n_samples, n_features), dense or sparse, and its labels, from the given start or from zero."""
        basis = None
        if arguments.boolean("warm_start", self.warm_start) and self.__sklearn_is_fitted__():
            coef_init, basis = self.coef_ if coef_init is None else coef_init, self.basis_
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        self._forget()
        self.classes_, rows = with_class_numbers(checked_rows(self, X, y, sample_weight, class_targets))
        if self.basis is not None and basis and basis.n_features_in_ == self.n_features_in_:
            self.basis_ = basis
        else:
            self._fit_basis(self.basis, rows)
        outcome = self._train(rows, self._start(coef_init, intercept_init), whole=True)
        self._warn_of_mistakes(
            outcome,
            "expect some" if self.average or self.pocket else "use average=True, pocket=True or a basis",
        )
        return self

    @update
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch over these rows. The first call needs `classes`, all the labels that will ever occur."""
        first = not self.__sklearn_is_fitted__()
        if self.early_stopping or self.class_weight == "balanced":
            raise NearlineError(
                "early_stopping and class_weight='balanced' need all the rows, so partial_fit refuses them"
            )
        rows = checked_rows(self, X, y, sample_weight, class_targets, first)
        self.classes_, rows = with_known_classes(rows, classes, None if first else self.classes_)
        if first:
            self._fit_basis(self.basis, rows)
        self._train(rows, self._start(None, None) if first else self._resumed(), whole=False)
        return self

    @update
    def sparsify(self) -> Self:
        """Turn `coef_` into a CSR matrix. No answer changes, and more training makes it dense again."""
        check_is_fitted(self)
        wants_array = sklearn.get_config().get("sparse_interface") == "sparray"
        self.coef_ = sparse.csr_array(self.coef_) if wants_array else sparse.csr_matrix(self.coef_)
        return self

    @update
    def densify(self) -> Self:
        """Turn a sparse `coef_` back into an array."""
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self

    def _resumed(self) -> Progress:
        """Where training goes on from: where it stopped, unless the user has set the coefficients since."""
        current = np.column_stack([dense(self.coef_), self.intercept_])
        return self._progress if np.array_equal(current, self._user) else Progress.starting_at(current)

    def _start(self, coef_init: Any, intercept_init: Any) -> Progress:
        planes = np.zeros((len(self._learner_labels()), self._width() + 1))
        for name, value, part in (
            ("coef_init", coef_init, planes[:, :-1]),
            ("intercept_init", intercept_init, planes[:, -1]),
        ):
            if value is not None:
                given = real_array(dense(value), name)
                if given.shape != part.shape and not (len(part) == 1 and given.size == part.size):
                    raise NearlineError(
                        f"Provided {name} does not match the data: its shape must be {part.shape}"
                    )
                part[:] = given.reshape(part.shape)
                check_finite(part, name)
        return Progress.starting_at(planes)

    def _classes(self, totals: Array) -> Array:
        """Each learner's label, and the weights of its positive and negative rows, as scikit-learn sets them."""
        labels, factors = self._learner_labels(), np.ones(len(self.classes_))
        if self.class_weight == "balanced":
            factors = np.divide(totals.mean(), totals, out=factors, where=totals > 0)
        elif self.class_weight is not None:
            factors = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        if not (np.isfinite(factors).all() and factors.min() >= 0):
            raise NearlineError("class_weight must hold finite weights of at least 0")
        return np.column_stack(
            [labels, factors[labels], np.full(len(labels), factors[0] if len(labels) == 1 else 1)]
        )

    def _penalised(self, rule: Rule) -> Rule:
        penalty = arguments.choice("penalty", self.penalty, [None, "l2", "l1", "elasticnet"])
        share = {"l1": 1, "l2": 0}.get(penalty, arguments.number("l1_ratio", self.l1_ratio, 0, 1, "[]"))
        strength = arguments.number("alpha", self.alpha) * rule.rate * (penalty is not None)
        if arguments.boolean("average", self.average) & arguments.boolean("pocket", self.pocket):
            raise NearlineError("choose one of average and pocket")
        return rule._replace(
            decay=max(0.0, 1 - (1 - share) * strength), toll=share * strength, averages=bool(self.average)
        )

    def _train(self, rows: Parts[Block], start: Progress, whole: bool) -> Outcome:
        """For a `whole` fit, or for one epoch."""
        continuing, designer, width = self.__sklearn_is_fitted__(), self._designer(), self._width()
        sums = rows.map_reduce(partial(_count_and_totals, len(self.classes_)), np.add)
        count, classes = int(sums[0]), self._classes(sums[1:])
        check_some_weight(continuing or sums[1:].any())
        rule, epochs = self._schedule(count, grace_epochs(count, width))
        rule, epochs, seed = (
            self._penalised(rule),
            epochs if whole else 1,
            self._seed() + int(start.steps.max()),
        )
        watched = [n for n in ("early_stopping", "trace", "pocket") if arguments.boolean(n, getattr(self, n))]
        planes = None
        if rows.is_local or watched:
            block = rows.whole(" or ".join(watched))
            outcome, planes = self._train_here(block, start, classes, rule, seed, epochs, whole)
        else:
            legs = rows.map(lambda block: Leg(designer(block.X), _truth(block.y, block.weights)))
            outcome = relay(legs, start, classes, rule, seed, epochs, verify=whole)
        self._record(outcome, continuing)
        progress = self._progress = outcome.progress
        if planes is None:
            planes = progress.sums / progress.steps[:, None] if self.average else progress.planes
        self.t_ = float(progress.steps.max() + 1)
        self._keep_plane(Plane(np.zeros(width), planes[:, :-1].copy(), planes[:, -1].copy()), planes)
        for epoch, (mistakes, loss) in enumerate(outcome.history if self.verbose else (), 1):
            print(f"Epoch {epoch}: {mistakes:.0f} mistakes, loss {loss:g}")
        return outcome

    def _train_here(
        self, block: Block, start: Progress, classes: Array, rule: Rule, seed: int, epochs: int, verify: bool
    ) -> tuple[Outcome, Array | None]:
        """The outcome, and the planes in the pocket if there is one."""
        design, codes, weights, validation = self._design(block.X), block.y, block.weights, None
        if self.early_stopping:
            fraction = arguments.number("validation_fraction", self.validation_fraction, 0, 1, "()")
            with sparing_filters():
                _, held_out = train_test_split(
                    np.arange(len(codes)), test_size=fraction, stratify=codes, random_state=seed
                )
            validation = Validation(
                design, codes, weights, held_out, rule.tolerance / len(codes), rule.stale_epochs
            )
            weights, rule = validation.training_weights, rule._replace(tolerance=-np.inf)
        truth = _truth(codes, weights)
        trace = Trace(self._learner_labels(), start.steps, design.count) if self.trace else None
        best = self._user if self.__sklearn_is_fitted__() else start.planes
        pocket = Pocket(design, truth, classes, best) if self.pocket else None
        rule = rule._replace(log_stride=1 if trace else pocket.stride if pocket else 0)
        training = Training(Primal(design), truth, classes, rule, seed)
        training.watchers, training.judge = [each.watch for each in (trace, pocket) if each], validation
        outcome = training.run(start, epochs, design.threads, verify)
        if not np.isfinite(outcome.history).all():
            design.check_finite()
        elif pocket:
            pocket.offer_each(outcome.progress.planes)
        if trace:
            self.trace_ = trace.updates(self.classes_, design.width)
        return outcome, pocket.planes if pocket else None

    def _state(self) -> Fields:
        progress = {"progress": self._progress._asdict(), "trace": getattr(self, "trace_", None)}
        return super()._state() | self._history() | progress

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self._restore_history(state)
        saved, (learners, size) = state["progress"], self._user.shape
        sums = saved_array(saved, "sums", (learners, size if saved_array(saved, "sums").size else 0))
        steps = saved_array(saved, "steps", (learners,), "i")
        if not 0 <= steps.min() <= steps.max() < 2**53:
            raise NearlineError("the count of steps is out of range")
        self._progress, self.t_ = (
            Progress(saved_array(saved, "planes", (learners, size)), sums, steps),
            float(steps.max() + 1),
        )
        if state["trace"] is not None:
            self.trace_ = dict(state["trace"])


def _count_and_totals(classes: int, block: Block) -> Array:
    """The number of rows, and then the weight of each class."""
    return np.append(float(len(block.y)), np.bincount(block.y, block.weights, classes))


def _truth(codes: Array, weights: Array | None) -> Truth:
    return Truth(frozen(codes, np.int32), frozen(np.empty(0) if weights is None else weights))
