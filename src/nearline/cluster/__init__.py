"""Running the algorithms on Dask's partitions. It is imported only for Dask input, or when a cluster is asked for.

`partitions` makes tasks, and passes over partitions with the interface of `runtime.parallel.parts`. `collections` turns
Dask's arrays and data frames into such partitions, and results back into lazy arrays. `kept` holds results on the
workers, and `shards` builds the neighbour search on that. `connection` joins a cluster or starts a local one, whose
process is `host`.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def _keeping_loggers() -> Iterator[None]:
    """Give the program's loggers their settings back. Importing `distributed` sets up those of Tornado and Bokeh."""
    loggers = [
        each for each in logging.root.manager.loggerDict.copy().values() if isinstance(each, logging.Logger)
    ]
    settings = {logger: (logger.level, logger.handlers.copy(), logger.propagate) for logger in loggers}
    yield
    for logger, (level, handlers, propagate) in settings.items():
        if (logger.level, logger.handlers, logger.propagate) != (level, handlers, propagate):
            logger.setLevel(level)
            logger.handlers = handlers
            logger.propagate = propagate


try:
    with _keeping_loggers():
        import dask  # noqa: F401
        import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"a cluster needs {error.name}; install nearline's extra with: pip install 'nearline[dask]'"
    ) from error
