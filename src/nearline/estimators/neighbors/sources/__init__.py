"""Where an estimator's neighbours come from.

`source` says what every source offers. `local` is the source over an index in this process, for which `metrics` reads
scikit-learn's arguments. After a fit on Dask input the source is `cluster.shards.ShardedSource`, and `shards` makes
what it keeps on the workers: a local source and its targets for each partition.
"""
