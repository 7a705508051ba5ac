"""From Dask arrays and data frames to partitions of rows, and from results back to lazy arrays."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, NoReturn

import dask.array as da
import numpy as np
from scipy import sparse

from nearline.cluster.partitions import Partitions, as_task, computed, literal, task
from nearline.runtime.arrays import refuse_masked
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.parallel.parts import is_dask


class RowPartitions(NamedTuple):
    """A collection's partitions, each with all columns, and their lengths: NaN where unknown."""

    delayed: list[Any]
    lengths: tuple[float, ...]

    @classmethod
    def of(cls, collection: Any, name: str = "X") -> "RowPartitions":
        """The partitions of a Dask array or data frame, which errors call `name`."""
        if isinstance(collection, da.Array):
            if any(math.isnan(size) for size in collection.shape[1:]):
                raise DataError(
                    f"the number of columns of {name} is unknown; call {name}.compute_chunk_sizes()"
                )
            rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
            return cls(list(rows.to_delayed(optimize_graph=False).ravel()), rows.chunks[0])
        if not hasattr(collection, "map_partitions") or not hasattr(collection, "ndim"):
            raise ArgumentError(f"{name} must be a Dask array or data frame; got {type(collection).__name__}")
        # Optimised one by one, the columns of one frame may be cut into different partitions.
        delayed = collection.to_delayed(optimize_graph=False)
        return cls(delayed, (math.nan,) * len(delayed))

    def measured(self) -> "RowPartitions":
        """The same partitions with all lengths known, at the cost of a pass if they are not."""
        if not any(map(math.isnan, self.lengths)):
            return self
        return self._replace(lengths=tuple(computed([task(_length, part) for part in self.delayed])))

    def spans(self) -> list[tuple[int, int]]:
        """The first row of each partition and the row after its last. The lengths must be known."""
        return list(pairwise(accumulate(map(int, self.lengths), initial=0)))


def _length(block: Any) -> int:
    return int(block.shape[0])


def example_row(X: Any) -> Any:
    """A row in memory with the columns of `X`, on which checks and methods can be tried."""
    if X.ndim != 2:
        raise DataError(f"X must have rows and columns; it is {X.ndim}-dimensional")
    if isinstance(X, da.Array):
        RowPartitions.of(X)
        return np.ones((1, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(np.ones((1, len(X.columns))), columns=X.columns)


def side_by_side(X: Any, **others: Any) -> Partitions[tuple[Any, ...]]:
    """Partitions of (X, *others), cut as X is. The others may be Dask collections, in memory, numbers or None."""
    rows = RowPartitions.of(X)
    columns = []
    for name, values in others.items():
        refuse_masked(values, name)
        if not is_dask(values) and np.ndim(values) == 0:
            columns.append([values] * len(rows.delayed))
            continue
        if is_dask(values):
            own = RowPartitions.of(values, name)
            if _may_be_cut_alike(own, rows):
                columns.append(own.delayed)
                continue
            own = own.measured()
        else:
            own = RowPartitions([values if hasattr(values, "shape") else np.asarray(values)], (len(values),))
        rows = rows.measured()
        if sum(own.lengths) != sum(rows.lengths):
            raise DataError(
                f"X and {name} have inconsistent numbers of samples: {sum(rows.lengths)} and {sum(own.lengths)}"
            )
        columns.append(_cut_like(rows, own, name, is_delayed=is_dask(values)))
    partitions: Partitions[Any] = Partitions(
        list(zip(rows.delayed, *columns, strict=True)), names_partitions=True
    )
    return partitions.map(_if_any_rows, [list(others)] * len(rows.delayed))


def _may_be_cut_alike(one: RowPartitions, other: RowPartitions) -> bool:
    """Whether no two lengths are known to differ. Unknown ones are compared when the partitions meet."""
    return len(one.delayed) == len(other.delayed) and all(
        math.isnan(a) or math.isnan(b) or a == b for a, b in zip(one.lengths, other.lengths, strict=True)
    )


def _cut_like(rows: RowPartitions, other: RowPartitions, name: str, *, is_delayed: bool) -> list[Any]:
    """The delayed values of `other`, cut where `rows` is cut."""
    spans = other.spans()
    cut = []
    for start, stop in rows.spans():
        pieces = [
            (part, slice(max(start - first, 0), stop - first))
            for part, (first, last) in zip(other.delayed, spans, strict=True)
            if max(first, start) < min(last, stop)
        ]
        cut.append(task(_joined, pieces, name) if is_delayed else literal(_joined(pieces, name)))
    return cut


def _joined(pieces: list[tuple[Any, slice]], name: str) -> Any:
    refuse_masked([part for part, _ in pieces], name)
    return np.concatenate([np.asarray(part)[span] for part, span in pieces] or [np.empty(0)])


def _if_any_rows(part: tuple[Any, ...], names: list[str]) -> Any:
    """The partition (X, *others) if it has rows, and otherwise None. `names` are those of the others."""
    X, *others = part
    for name, values in zip(names, others, strict=True):
        if np.ndim(values) and len(values) != X.shape[0]:
            raise DataError(
                f"X has {X.shape[0]} rows and {name} has {len(values)}; if they are only cut differently, "
                "pass Dask arrays of known chunk sizes"
            )
    return part if X.shape[0] else None


def lazy(results: Sequence[Any], lengths: Sequence[float], example: Any) -> Any:
    """Dask arrays from the delayed results of partitions, which are None where there are no rows.

    Each result has the form of `example`, the result for any number of rows: an array, or a tuple or list of arrays.
    """
    if isinstance(example, tuple | list):
        return type(example)(
            lazy([task(_member, result, place) for result in results], lengths, member)
            for place, member in enumerate(example)
        )
    if not (isinstance(example, np.ndarray) or sparse.issparse(example)):
        refuse_lazy(type(example))
    empty = example[:0]
    chunks = [
        da.from_delayed(
            task(_or_else, result, empty),
            (length if math.isnan(length) else int(length), *empty.shape[1:]),
            meta=empty,
        )
        for result, length in zip(results, lengths, strict=True)
    ]
    return da.concatenate(chunks, allow_unknown_chunksizes=True)


def refuse_lazy(kind: type) -> NoReturn:
    """Refuse Dask input for a call whose result is made of objects of this kind."""
    raise ArgumentError(
        f"the result for Dask input is a Dask array, and cannot be a {kind.__name__} as from "
        "set_output or explain; compute X first"
    )


def _member(result: Any, place: int) -> Any:
    return None if result is None else result[place]


def _or_else(result: Any, empty: Any) -> Any:
    return empty if result is None else result


def map_rows(function: Callable[[Any], Any], X: Any, example: Any) -> Any:
    """Lazy arrays with `function` of each partition of `X`. Each result has the form of `example`."""
    return lazy(side_by_side(X).tasks(lambda part: function(*part)), RowPartitions.of(X).lengths, example)


def map_frames(function: Callable[[Any], Any], frame: Any) -> Any:
    """A lazy data frame with `function` of each partition of `frame`. It must take an empty one too."""
    from dask.dataframe.utils import make_meta

    return frame.map_partitions(as_task(function), meta=function(make_meta(frame)))
