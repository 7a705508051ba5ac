"""scikit-learn's and SciPy's own tests of neighbours, run on our classes by `make upstream`.

`swap` puts our classes in the place of theirs. `expected_failures.toml` lists the tests that must then fail, and why.
`outcomes` compares a run with that list, and `__main__` is the command.
"""
