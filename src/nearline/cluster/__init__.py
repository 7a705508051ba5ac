"""Running the algorithms on Dask's partitions. It is imported only for Dask input, or when a cluster is asked for."""

try:
    import dask  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"a cluster needs {error.name}; install nearline's extra with: pip install 'nearline[dask]'"
    ) from error
