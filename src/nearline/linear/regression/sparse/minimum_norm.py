"""Of all sparse least-squares solutions, the one of minimum norm in the user's units.

LSMR finds the minimum norm in the units that it works in. So the columns that take part in a dependence keep their
relative scales, while all others are standardised. A few dependent columns may be far out of scale, which would stall
LSMR. These *outliers* are standardised too, and the answer is then moved along null vectors, which change no fit.
The two norms differ only in the outliers, so the null parts of the outliers' unit vectors span all that is needed.

If too many columns are out of scale for that, all are standardised, and the answer is moved within the whole null
space. That needs a basis of it, so it is done only where the dependences are few, as with groups of one-hot columns.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearline.linear.regression.sparse.problem import SparseProblem, SparseSolution
from nearline.runtime.arrays import Array

# With a larger penalty on a unit column, the check of optimality fixes its share in a dependence to five digits.
_NEGLIGIBLE_PENALTY = 1e-3
# Entries of a null vector up to this size are LSMR's error, which is 1e-14 times the condition number.
_NULL_NOISE = 1e-9
# An outlier is this many times longer or shorter than the median. Counts of words stay within it.
_OUT_OF_SCALE = 1e3
_MOST_NULL_VECTORS = 32  # each costs two runs of LSMR
# Rounding moves LSMR along null vectors by the square of the condition number. That can show only where the standard
# coefficients are this many times longer than the target.
_ILL_CONDITIONED = 30
# Columns further out of scale are held at this ratio, which LSMR cannot resolve, but does not overflow on.
_WIDEST_RATIO = 1e30
# The norm counts as the minimum if later corrections move the coefficients by no more than this share.
_SAME_COEFFICIENTS = 1e-6


class _SharedScale(NamedTuple):
    """The units in which LSMR finds the minimum norm."""

    scales: Array  # of each column
    outliers: Array  # the numbers of the dependent columns that are left standardised


class _NullVectors(NamedTuple):
    """Changes of the coefficients that change no fit. Each is 1 at its own pivot, and 0 at the others'."""

    vectors: Array
    pivots: Array

    @classmethod
    def spanning(cls, given: list[Array], lengths: Array) -> Self:
        """A basis for the `given` null vectors, by Gauss–Jordan elimination.

        The pivot is the entry that is largest in the user's units, `vectors / lengths`. Noise is set to 0 at each
        step, since in those units it could outweigh everything else.
        """
        vectors = np.array(given).reshape(len(given), len(lengths))
        pivots: list[int] = []
        for done in range(len(vectors)):
            vectors[np.abs(vectors) <= _NULL_NOISE] = 0
            sizes = np.abs(vectors[done:]) / lengths
            if not sizes.any():
                break
            best, pivot = divmod(int(np.argmax(sizes)), len(lengths))
            vectors[[done, done + best]] = vectors[[done + best, done]]
            others = np.arange(len(vectors)) != done
            vectors[others] -= np.outer(vectors[others, pivot] / vectors[done, pivot], vectors[done])
            vectors[others, pivot] = 0
            pivots.append(pivot)
        kept = vectors[: len(pivots)]
        kept[np.abs(kept) <= _NULL_NOISE] = 0
        return cls(kept / kept[np.arange(len(kept)), pivots][:, None], np.array(pivots, np.intp))

    def shortened(self, z: Array, lengths: Array) -> Array:
        """`z` plus the combination of the vectors that gives `z / lengths` the least norm."""
        vectors = self.vectors
        pivots = self.pivots
        without_pivots = z - z[pivots] @ vectors
        # In the user's units each vector is about 1 at its largest, which is its pivot. So the normal equations are
        # well conditioned, and unlike a factorisation they keep unrelated vectors of very different scales apart.
        user_vectors = vectors * lengths[pivots, None] / lengths
        at_pivots = np.linalg.solve(user_vectors @ user_vectors.T, -user_vectors @ (without_pivots / lengths))
        return without_pivots + (at_pivots * lengths[pivots]) @ vectors


class MinimumNorm:
    """The dependences among the columns of one problem, which serve all its targets."""

    def __init__(self, problem: SparseProblem) -> None:
        self._problem = problem
        self._unpenalised = SparseProblem(problem.columns, 0.0, problem.limit)
        self._random = np.random.default_rng(0)
        self._dependent = self._find_dependent()

    def solve(self, target: Array) -> tuple[SparseSolution, bool]:
        """The checked solution, and whether its norm is the minimum in the user's units, or else in standard units."""
        problem = self._problem
        if self._dependent.any() and (shared := self._solve_in_shared_scale(target)):
            return shared, True
        standard = problem.solve(target, np.zeros(problem.width), np.ones(problem.width, bool))
        if not self._dependent.any():
            return standard, True
        if standard.is_optimal and self._null_space is not None:
            shortest = self._shortest(target, standard.coefficients, standard.iterations, self._null_space)
            if shortest:
                return shortest, True
        return standard, False

    def _solve_in_shared_scale(self, target: Array) -> SparseSolution | None:
        """Solve with the dependent columns in their relative scales. The answer is None if that fails."""
        scales = self._shared_scale.scales
        z, iterations = self._problem.run_lsmr(target, scales, self._problem.limit)
        if np.linalg.norm(z) > _ILL_CONDITIONED * np.linalg.norm(target):
            z = z - self._null_part(z * self._dependent, scales * self._dependent)
        if iterations == self._problem.limit and not self._problem.is_optimal(target, z):
            return None  # LSMR has stalled, and would stall on each outlier too
        return self._shortest(target, z, iterations, self._null_parts_of_outliers)

    def _shortest(
        self, target: Array, z: Array, iterations: int, null: _NullVectors
    ) -> SparseSolution | None:
        """Shorten `z` and check it. The answer is None unless it is optimal, or a slight correction makes it so."""
        start = null.shortened(z, self._problem.lengths)
        if not np.isfinite(start).all():
            return None
        # The others can stand in for the pivots, whose coefficients may have to stay far below LSMR's error.
        movable = np.ones(len(z), bool)
        movable[null.pivots] = False
        solution = self._problem.solve(target, start, movable)
        moved = self._user_norm(solution.coefficients - start)
        if not (solution.is_optimal and moved <= _SAME_COEFFICIENTS * self._user_norm(start)):
            return None
        return solution._replace(iterations=max(iterations, solution.iterations))

    def _user_norm(self, z: Array) -> float:
        return float(np.hypot.reduce(z[self._dependent] / self._problem.lengths[self._dependent], initial=0))

    def _null_part(self, z: Array, scales: Array) -> Array:
        """What is left of `z` once the smallest coefficients with the same fit are taken off."""
        problem = self._unpenalised
        return z - problem.run_lsmr(problem.times(z), scales, problem.limit)[0]

    def _clean_null_part(self, z: Array, scales: Array) -> Array:
        """The null part of `z` in two passes, of which the second removes what is only nearly null."""
        return self._null_part(self._null_part(z, scales), scales)

    def _probe(self, columns: Array) -> Array:
        """Random coefficients for a mask of columns."""
        return np.where(columns, self._random.normal(size=len(columns)), 0)

    def _find_dependent(self) -> Array:
        """A mask of the columns that may be in a dependence which no penalty settles: those of a random null vector."""
        problem = self._problem
        candidates = (problem.columns.spreads > 0) & (problem.penalties < _NEGLIGIBLE_PENALTY)
        if np.count_nonzero(candidates) >= problem.rows:
            return candidates
        vector = self._probe(candidates)
        for _ in range(2):  # the second pass clears columns that are only nearly dependent
            vector = self._null_part(vector * candidates, candidates)
            candidates = np.abs(vector) > _NULL_NOISE
        return candidates

    @cached_property
    def _shared_scale(self) -> _SharedScale:
        """Scale each dependent column by its length over their median, unless it is an outlier."""
        dependent = np.flatnonzero(self._dependent)
        lengths = self._problem.lengths[dependent]
        median = np.sort(lengths)[len(lengths) // 2]
        distances = np.abs(np.log(lengths) - np.log(median))
        furthest = np.argsort(-distances, kind="stable")[:_MOST_NULL_VECTORS]
        outliers = dependent[furthest[distances[furthest] > np.log(_OUT_OF_SCALE)]]
        scales = np.ones(self._problem.width)
        scales[dependent] = np.clip(lengths / median, 1 / _WIDEST_RATIO, _WIDEST_RATIO)
        scales[outliers] = 1
        return _SharedScale(scales, outliers)

    @cached_property
    def _null_parts_of_outliers(self) -> _NullVectors:
        """The null vectors along which the outliers' coefficients can be moved."""
        scales, outliers = self._shared_scale
        numbers = np.arange(len(scales))
        parts = [
            self._clean_null_part(np.where(numbers == j, 1.0, 0.0), scales * self._dependent)
            for j in outliers
        ]
        return _NullVectors.spanning(parts, self._problem.lengths)

    @cached_property
    def _null_space(self) -> _NullVectors | None:
        """A basis of all null vectors, from random ones until one adds nothing; or None if there are too many."""
        if np.count_nonzero(self._dependent) - self._problem.rows > _MOST_NULL_VECTORS:
            return None
        parts: list[Array] = []
        while len(parts) <= _MOST_NULL_VECTORS:
            parts.append(self._clean_null_part(self._probe(self._dependent), self._dependent))
            basis = _NullVectors.spanning(parts, self._problem.lengths)
            if len(basis.pivots) < len(parts):
                return basis
        return None
