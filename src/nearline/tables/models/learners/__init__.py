"""One file and one `Learner` for each model that can be fitted to a table. `catalogue.MODELS` lists them.

`linear.py` is the shortest example of a model that builds on `planes`, and `knn.py` is one that shares nothing.
"""
