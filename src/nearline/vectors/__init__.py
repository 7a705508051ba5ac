"""`VectorIndex`, the face of the search for a service. It loads neither SciPy nor scikit-learn.

`index` has the class, which holds one version after another of a `search.KeyedIndex`. `keys` reads ids and groups as
users give them, and `contents` is all that the class holds at one moment.
"""
