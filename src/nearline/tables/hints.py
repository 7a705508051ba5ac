"""The types in `TableModel`'s signatures. Other libraries' objects are protocols, so that none need be imported."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, Protocol, TypeAlias

from numpy.typing import ArrayLike


class ArrowStream(Protocol):
    """A table that Arrow can read, such as one of pandas, Polars or Arrow itself."""

    def __arrow_c_stream__(self) -> object: ...


class DaskFrame(Protocol):
    """A Dask data frame."""

    def __dask_graph__(self) -> object: ...


class DaskClient(Protocol):
    """A `distributed.Client`."""

    def scheduler_info(self) -> object: ...


FilePath: TypeAlias = str | os.PathLike[str]
LocalTable: TypeAlias = FilePath | Sequence[FilePath] | Mapping[str, ArrayLike] | ArrowStream
AnyTable: TypeAlias = LocalTable | DaskFrame
Memory: TypeAlias = int | str | None
Cluster: TypeAlias = str | DaskClient | None
Decimal: TypeAlias = Literal[".", ","] | None
Dates: TypeAlias = Literal["dmy", "mdy", "ymd"] | None
