"""The SciPy face of the search. It loads neither SciPy nor scikit-learn until it must."""
