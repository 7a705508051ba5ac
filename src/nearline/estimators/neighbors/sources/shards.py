"""A fit on Dask input, which leaves a shard on the workers for each partition: its rows' index, and their targets."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from nearline.estimators.neighbors.sources.local import SearchSettings
from nearline.estimators.neighbors.sources.metrics import EffectiveMetric, least_radius
from nearline.estimators.neighbors.sources.source import NeighborSource
from nearline.estimators.neighbors.voting.targets import RowTargets
from nearline.estimators.neighbors.voting.vote import Vote
from nearline.estimators.rows import Block
from nearline.estimators.targets import check_some_weight
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.parts import Parts
from nearline.search import Candidates, Neighbourhoods

TargetMaker: TypeAlias = Callable[[Array, Array | None], RowTargets]  # from checked y and sample weights

_MOST_COPIES = 2  # of its rows, in an index


class ShardFacts(NamedTuple):
    """The little that the model of all partitions must know of one."""

    metric: EffectiveMetric
    weight: float
    targets: RowTargets | None  # without their rows


class PartitionShard:
    """The rows of one partition, ready to be searched, with their targets if the model has any."""

    def __init__(self, search: SearchSettings, make_targets: TargetMaker | None, block: Block) -> None:
        self._targets = None if make_targets is None else make_targets(block.y, block.weights)
        self._source = search.source_of(block.X)
        self._bytes = _MOST_COPIES * int((block.X.data if sparse.issparse(block.X) else block.X).nbytes)
        self.index = self._source.index

    def __sizeof__(self) -> int:
        """Dask moves the smaller of a task's inputs, so it must know that this one is large."""
        return self._bytes

    def facts(self) -> ShardFacts:
        if self._targets is None:
            return ShardFacts(self._source.metric, self._source.count, None)
        return ShardFacts(self._source.metric, self._targets.total_weight(), self._targets.without_rows())

    def voters(self, queries: Any, vote: Vote[Any]) -> Candidates:
        """The rows that would vote if this shard were alone, with the cargo that `Vote.result_of` takes."""
        targets = self._targets
        assert targets is not None
        available = int(np.count_nonzero(targets.can_vote())) if targets.has_silent_rows else targets.count
        found = Neighbourhoods.empty(queries.shape[0])
        if available:
            choice = vote.voters if vote.k is None else vote.voters._replace(k=min(vote.k, available))
            among = self._source.eligible_rows(targets, holdout=None, n_jobs=None)
            found = Neighbourhoods.of_parts(list(choice.find(among, queries)))
        values, weights = targets.as_part_of(vote.weighting.targets, found.rows)
        return Candidates(found, (values,) if weights is None else (values, weights))


class ShardedFit(NamedTuple):
    """What the model keeps of a fit on Dask input."""

    source: NeighborSource
    metric: EffectiveMetric
    targets: Any  # `RowTargets` without their rows, or None


def fit_shards(
    partitions: Parts[Block],
    search: SearchSettings,
    make_targets: TargetMaker | None,
    convert_queries: Callable[[Any], Any],
) -> ShardedFit:
    """Make a shard of each partition. `convert_queries` checks the columns of a partition of later queries."""
    from nearline.cluster.partitions import Partitions
    from nearline.cluster.shards import ShardedSource

    assert isinstance(partitions, Partitions)
    source = ShardedSource(
        partitions.tasks(partial(PartitionShard, search, make_targets)),
        convert_queries,
        allows_nan=search.metric == "nan_euclidean",
        least_radius=least_radius(search.metric),
    )
    first, *others = source.facts
    check_some_weight(sum(facts.weight for facts in source.facts))
    targets = None if first.targets is None else first.targets.joined([facts.targets for facts in others])
    return ShardedFit(source, first.metric, targets)
