import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

CUTS = (0, 130, 1, 0, 269, 200)


def cut(values, sizes=CUTS):
    """Uneven partitions, some of them empty, and the columns in two chunks."""
    return da.from_array(values, (sizes, *(2,) * (values.ndim - 1)))


def unknown(values):
    """The same, with sizes that Dask does not know."""
    return cut(values)[cut(np.ones(len(values), bool))]


def frame(X, y):
    """Filtered, so that sizes are unknown and a partition is empty."""
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y, keep=True)
    padded = pd.concat([table[:250], table[:400].assign(keep=False), table[250:]], ignore_index=True)
    lazy = dd.from_pandas(padded, npartitions=6)
    lazy = lazy[lazy.keep]
    return lazy[list("abcd")], lazy.y


def problem(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 4)) * [1, 3, 0.5, 1] + [0, 5, 1, 0]
    y = X @ [1, -2, 3, 0.5] + X[:, 0] ** 2 + rng.normal(size=600)
    labels = np.array(["low", "middle", "high"])[np.searchsorted(np.quantile(y, [0.3, 0.8]), y)]
    weights = rng.integers(0, 4, 600).astype(float)
    weights[130] = 0  # a whole partition
    return X, y, labels, weights
