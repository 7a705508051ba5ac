"""What a regressor keeps of its fit for inference, and the rows of that fit as inference sees them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import refuse_dask
from nearline.estimators.linear.regression.plane_regressor import PlaneRegressor
from nearline.estimators.linear.regression_summary import Inference
from nearline.estimators.rows import Block, extent_of, joined_extent
from nearline.linear.regression.anova import Estimates
from nearline.linear.regression.inference import Uncertainty
from nearline.linear.regression.residual_checks import WhitenedRows
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Matrix
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.saved import Fields, saved_array
from nearline.runtime.text import counted

_UNKNOWN_EXTENT = np.full(2, np.nan)
# Rows are taken for those of the fit if they have its sums of leverages and of squared residuals, to this share.
_SAME_SUM = 1e-3


class _NoStandardErrors(DataError, AttributeError):
    """The fit has no standard errors. Methods and attributes alike raise it, so that `hasattr` works."""


class SeenRows(NamedTuple):
    """What inference needs of the rows of positive weight, and their summary lacks. NaN stands for unknown."""

    log_weight: float = 0.0  # the sum of the logarithms of the weights, which is part of the likelihood
    extent: Array = _UNKNOWN_EXTENT  # the least and the most of x, if that is a single dense column

    @classmethod
    def of(cls, block: Block) -> Self:
        weights = block.weights
        log_weight = 0.0 if weights is None else float(np.log(weights[weights > 0]).sum())
        is_one_variable = block.X.shape[1] == 1 and isinstance(block.X, np.ndarray)
        return cls(log_weight, extent_of(block)[:, 0] if is_one_variable else _UNKNOWN_EXTENT)

    def merge(self, other: SeenRows) -> SeenRows:
        return SeenRows(self.log_weight + other.log_weight, joined_extent(self.extent, other.extent))


class UncertainRegressor(PlaneRegressor):
    """A regressor that knows the covariance of its coefficients."""

    _uncertainty: Uncertainty | None
    _rows_seen = SeenRows()

    def _read(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, *, first: bool = True
    ) -> Parts[Block]:
        rows = super()._read(X, y, sample_weight, first=first)
        seen = SeenRows()
        if sample_weight is not None or self.n_features_in_ == 1:
            seen = rows.map_reduce(SeenRows.of, SeenRows.merge)
        self._rows_seen = seen if first else self._rows_seen.merge(seen)
        return rows

    def _checked_uncertainty(self) -> Uncertainty:
        check_is_fitted(self)
        if self._uncertainty is None:
            raise _NoStandardErrors(
                "there are no standard errors with positive=True, or for sparse input too wide for a summary"
            )
        return self._uncertainty

    def _inference(self, target: int | None = None) -> Inference:
        """The estimates for the target of this number, which is needed if there are several."""
        uncertainty = self._checked_uncertainty()
        targets = len(self._coefficients)
        if not (target in range(targets) or (target is None and targets == 1)):
            raise ArgumentError(
                f"the fit has {counted(targets, 'target')}, "
                f"so target must be a number from 0 to {targets - 1}; got {target!r}"
            )
        target = target or 0
        uncertainty = uncertainty.of_target(target)
        conversion = self._conversion()
        root = uncertainty.root_for_user(self._plane.origin, conversion and conversion.to_user())
        freedom = uncertainty.usable_freedom
        errors = uncertainty.deviations[0] * uncertainty.unit_errors
        return Inference(
            estimates=Estimates(self._coefficients[target], root, freedom, plain_errors=errors),
            of_features=Estimates(self._plane.weights[target], uncertainty.root_for_plane(), freedom),
            uncertainty=uncertainty,
            log_weight=self._rows_seen.log_weight,
        )

    def _whitened(self, block: Block, target: int = 0) -> Iterator[WhitenedRows]:
        """Checked rows of the fit, whose y has a column for each target, a few at a time."""
        rows = self._observations(Parts(block._replace(y=block.y[:, [target]]))).whole()
        rows.design.check_finite()
        plane = self._plane._replace(
            weights=self._plane.weights[[target]], levels=self._plane.levels[[target]]
        )
        return WhitenedRows.runs(rows, plane, self._checked_uncertainty().of_target(target))

    def _whitened_training_rows(
        self, X: Matrix, y: ArrayLike, sample_weight: Any, target: int | None
    ) -> Iterator[WhitenedRows]:
        """The same for a user's rows. After the last, they are refused unless they were those of the fit."""
        uncertainty = self._checked_uncertainty().of_target(target or 0)
        uncertainty.check_rows_to_spare()
        refuse_dask(X, "a look at the residuals")
        block = PlaneRegressor._read(self, X, y, sample_weight, first=False).whole()
        sums = np.zeros(3)
        for run in self._whitened(block, target or 0):
            sums += [np.count_nonzero(run.root_weights), run.leverage.sum(), run.residuals @ run.residuals]
            yield run
        count, leverage, squares = sums
        has_residuals = uncertainty.is_exact()[0] or np.isclose(squares, uncertainty.freedom, _SAME_SUM)
        if not (
            count == uncertainty.rows
            and np.isclose(leverage, uncertainty.parameters, _SAME_SUM)
            and has_residuals
        ):
            raise DataError(
                f"these are not the {uncertainty.rows:,} rows that the model was fitted to; "
                "pass the same X, y and sample_weight as to fit"
            )

    def _state(self) -> Fields:
        return super()._state() | {
            "uncertainty": None if self._uncertainty is None else self._uncertainty.saved(),
            "seen": np.append(self._rows_seen.log_weight, self._rows_seen.extent),
        }

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        targets, width = self._plane.weights.shape
        stored = state["uncertainty"]
        self._uncertainty = Uncertainty.restored(stored, width=width, targets=targets) if stored else None
        seen = saved_array(state, "seen", (3,))
        self._rows_seen = SeenRows(float(seen[0]), seen[1:])
