"""The engines, which are the ways of searching, and the planner that chooses among them.

`protocol` says what an engine is and keeps the registry, and `planner` chooses. `storage` has the forms in which rows
reach an engine. Each other file is one engine: `scan` and `tree` for dense rows, `embedding` for metrics that a plain
search bounds, `sparse` for sparse rows, `bits` for rows of 0 and 1, `table` for any other metric, and `precomputed`
for distances that are given.

A new way of searching is one class, and one line below.
"""

from nearline.search.engines.bits import BitEngine
from nearline.search.engines.embedding import EmbeddingEngine
from nearline.search.engines.precomputed import PrecomputedEngine
from nearline.search.engines.protocol import register_engine
from nearline.search.engines.scan import ScanEngine
from nearline.search.engines.sparse import SparseEngine
from nearline.search.engines.table import TableEngine
from nearline.search.engines.tree import TreeEngine

register_engine(ScanEngine)
register_engine(TreeEngine)
register_engine(EmbeddingEngine)
register_engine(SparseEngine)
register_engine(BitEngine)
register_engine(TableEngine)
register_engine(PrecomputedEngine)
