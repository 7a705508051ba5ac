"""Training perceptrons: sharing the classes among threads, and cutting the epochs into bounded steps."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearline.linear.design.design import Design
from nearline.linear.design.expansions import Plain
from nearline.linear.perceptron import perceptron
from nearline.linear.perceptron.perceptron import (
    CONVERGED,
    LEARNER,
    LEARNING,
    RANDOM_MISTAKE,
    STALLED,
    Rule,
    Team,
    Truth,
)
from nearline.linear.perceptron.rows import (
    LANES,
    DenseRows,
    DualRows,
    Kernel,
    Rows,
    SparseRows,
    by_column,
    padded,
)
from nearline.runtime.arrays import Array, aligned, frozen
from nearline.runtime.parallel import threads as pool

# In values multiplied: the work of one kernel call, and what is spent by default before a learner may stall.
# The latter is some milliseconds, and gives 40 points in the plane 10,000 epochs.
_WORK_PER_CALL = 1 << 25
_GRACE_WORK = 1 << 22
_MOST_GRACE_EPOCHS = 20_000
_ROW_COST = 8
_RESIDENT_VALUES = 1 << 21
_LOG_VALUES = 1 << 20


def grace_epochs(count: int, width: int) -> int:
    """How many epochs on this many rows are spent before a learner may stall."""
    return min(_MOST_GRACE_EPOCHS, _GRACE_WORK // (count * (_ROW_COST + width)))


class Primal:
    """The rows of a design. They are read in place where a kernel can, and else converted chunk by chunk."""

    def __init__(self, design: Design) -> None:
        self.design, self.count, self.width = design, design.count, design.width
        X, self._values = design.X, None
        self.row_work = _ROW_COST + (X.nnz // self.count if sparse.issparse(X) else self.width)
        if sparse.issparse(X):
            self._sparse = frozen(X.indptr, np.int64), frozen(X.indices), frozen(X.data)
        elif (
            isinstance(design.expansion, Plain)
            and X.flags.c_contiguous
            and X.dtype in (np.float32, np.float64)
        ):
            self._values = frozen(X)
        elif self.count * self.width <= _RESIDENT_VALUES:
            self._values = frozen(design.features(slice(None)))

    def resident(self) -> Rows | None:
        """All rows at once, for one thread, if they can be had."""
        if sparse.issparse(self.design.X):
            return SparseRows(*self._sparse, np.empty(LANES))
        return None if self._values is None else DenseRows(self._values)

    def part(self, numbers: Array) -> Rows:
        return DenseRows(frozen(self.design.features(numbers)))


class Dual:
    """Rows seen through a kernel function."""

    def __init__(self, rows: Array, function: Kernel) -> None:
        self._function, self._columns = function, frozen(by_column(rows))
        self.count, self.width, primal_work = len(rows), 2 * padded(len(rows)), _ROW_COST + rows.shape[1]
        self.row_work = self.count * primal_work
        grace = _GRACE_WORK // self.row_work
        self.grace_epochs = min(_MOST_GRACE_EPOCHS, grace, 64 * grace // self.count)

    def resident(self) -> Rows:
        return DualRows(self._function, self._columns, np.empty(self._columns.shape[1]))

    def part(self, numbers: Array) -> Rows:
        raise NotImplementedError("dual rows are always resident")


class Progress(NamedTuple):
    """Where the learners stand. Planes are (learners, width + 1), with the bias last."""

    planes: Array
    sums: Array  # of the planes over all steps; no columns unless they are averaged
    steps: Array

    @classmethod
    def starting_at(cls, planes: Array) -> "Progress":
        return cls(planes, planes[:, :0], np.zeros(len(planes), np.int64))


class Outcome(NamedTuple):
    progress: Progress
    learners: Array
    history: Array  # (epochs, mistakes and loss), over all learners


Watcher = Callable[[Array], None]  # is shown the log: rows of (label, step, row, b, w…)
Judge = Callable[[Array, Array], Array]  # from labels and planes to which learners must stop


def new_team(start: Progress, classes: Array, rule: Rule, seed: int, rows: int) -> Team:
    """A learner for each row of `classes`: (label, positive weight, negative weight)."""
    width, count = start.planes.shape[1] - 1, len(classes)
    learners, shape = np.zeros(count, LEARNER), (count, padded(width))
    learners["label"], learners["positive_weight"], learners["negative_weight"] = classes.T
    learners["scale"], learners["best_loss"], learners["logged"] = 1, np.inf, -1
    v, lag, paid = (
        aligned(shape if used else (0, 0), np.float64) for used in (True, rule.averages, rule.toll)
    )
    v[:, :width], learners["bias"] = start.planes[:, :-1], start.planes[:, -1]
    learners["steps"] = start.steps
    if rule.averages:  # steps taken before averaging was asked for count as if at the starting plane
        sums = start.sums if start.sums.size else start.planes * start.steps[:, None]
        lag[:, :width], learners["bias_sum"] = -sums[:, :-1], sums[:, -1]
    log = np.empty((max(_LOG_VALUES // (width + 4), 3 * count) if rule.log_stride else 0, width + 4))
    order, random = np.arange(rows, dtype=np.int32), np.full(1, seed, np.uint64)
    return Team(learners, v, lag, paid, order, random, log, np.zeros(1, np.int64))


def progress_of(team: Team, rule: Rule, width: int) -> Progress:
    learners, v = team.learners, team.v[:, :width]
    planes = np.column_stack([v * learners["scale"][:, None], learners["bias"]])
    if not rule.averages:
        return Progress(planes, planes[:, :0], learners["steps"].copy())
    with np.errstate(invalid="ignore", over="ignore"):  # the caller names the cause
        sums = learners["scale_sum"][:, None] * v - team.lag[:, :width]
    return Progress(planes, np.column_stack([sums, learners["bias_sum"]]), learners["steps"].copy())


class Training:
    """One run of epochs on rows in memory, with `classes` as for `new_team`."""

    def __init__(self, source: Primal | Dual, truth: Truth, classes: Array, rule: Rule, seed: int) -> None:
        self.source, self.truth, self.classes, self.rule, self.seed = source, truth, classes, rule, seed
        self.watchers: list[Watcher] = []
        self.judge: Judge | None = None

    def run(self, start: Progress, epochs: int, threads: int, verify: bool = True) -> Outcome:
        """Train for up to `epochs`. To `verify` is to count a learner as converged if no mistake is left."""
        total_work = self.source.count * self.source.row_work * len(self.classes)
        threads = 1 if total_work < _GRACE_WORK else threads
        spans = pool.spans(len(self.classes), -(-len(self.classes) // threads))
        teams = [
            new_team(
                Progress(*(field[span] for field in start)),
                self.classes[span],
                self.rule,
                self.seed,
                self.source.count,
            )
            for span in spans
        ]
        histories: list[list[Array]] = [[] for _ in teams]
        pool.run(lambda t: self._train(teams[t], epochs, histories[t], verify), range(len(teams)), threads)
        own = [np.concatenate(parts) for parts in histories]
        history = np.sum([np.pad(h, ((0, max(map(len, own)) - len(h)), (0, 0))) for h in own], axis=0)
        progress = Progress(*map(np.concatenate, zip(*map(self._progress, teams), strict=True)))
        return Outcome(progress, np.concatenate([team.learners for team in teams]), history)

    def _progress(self, team: Team) -> Progress:
        return progress_of(team, self.rule, self.source.width)

    def _rows_per_call(self, team: Team) -> int:
        rows = _WORK_PER_CALL // (self.source.row_work * len(team.learners))
        if self.rule.log_stride:  # the log must not overflow
            rows = min(rows, (len(team.log) // len(team.learners) - 2) * self.rule.log_stride)
        return max(1, rows)

    def _train(self, team: Team, epochs: int, histories: list[Array], verify: bool) -> Iterator[None]:
        rows, every_row, done, status = self.source.resident(), team.order.copy(), 0, team.learners["status"]
        at_once = self._rows_per_call(team) // len(every_row)
        while done < epochs and (status == LEARNING).any():
            history = np.zeros((1 if self.judge else max(1, min(at_once, epochs - done, 64 + done)), 2))
            if rows is not None and at_once:
                history = history[
                    : perceptron.run_epochs(rows, every_row, self.truth, self.rule, team, done, history)
                ]
                self._empty_log(team)
                yield
            else:
                perceptron.open_epoch(self.rule, team)
                yield from self.sweep(rows, team, team.order, True)
                if self.rule.order == RANDOM_MISTAKE:
                    perceptron.reset_counts(team)
                    yield from self.sweep(rows, team, every_row, False)
                perceptron.close_epoch(self.rule, team, done, history[0])
                history = history[:1]
            histories.append(history)
            done += len(history)
            if self.judge:
                status[
                    self.judge(team.learners["label"], self._progress(team).planes) & (status == LEARNING)
                ] = STALLED
        if verify:
            yield from self._verify(rows, team, every_row)

    def _verify(self, rows: Rows | None, team: Team, every_row: Array) -> Iterator[None]:
        """The last updates may have mended every mistake. Usually the first few rows show otherwise."""
        learners, before = team.learners, team.learners.copy()
        learners["status"], learners["mistakes"] = (
            np.where(before["status"] == CONVERGED, CONVERGED, LEARNING),
            0,
        )
        start = 0
        while start < len(every_row) and (learners["status"] == LEARNING).any():
            yield from self.sweep(rows, team, every_row[start : 4 * start + 256], False)
            learners["status"][learners["mistakes"] > 0], start = STALLED, 4 * start + 256
        learners["status"] = np.where(learners["status"] == STALLED, before["status"], CONVERGED)

    def sweep(self, rows: Rows | None, team: Team, numbers: Array, learn: bool) -> Iterator[None]:
        size = self._rows_per_call(team)
        for span in pool.spans(
            len(numbers), min(size, _RESIDENT_VALUES // 8 // self.source.width) if rows is None else size
        ):
            part = numbers[span]
            places = np.arange(len(part), dtype=np.int32) if rows is None else part
            perceptron.sweep(
                self.source.part(part) if rows is None else rows,
                places,
                part,
                self.truth,
                self.rule,
                team,
                learn,
            )
            self._empty_log(team)
            yield

    def _empty_log(self, team: Team) -> None:
        for watcher in self.watchers if team.logged[0] else ():
            watcher(team.log[: team.logged[0]])
        team.logged[0] = 0
