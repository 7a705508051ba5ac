"""The SciPy face of the search. It loads neither SciPy nor scikit-learn until it must.

`kdtree` has the class, which holds an index of `search`. `inputs` reads its arguments as SciPy would, `outputs` puts
answers into SciPy's shapes and containers, and `counting` counts pairs. `entries` has what the docstrings share.
"""
