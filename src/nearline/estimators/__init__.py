"""The scikit-learn face of the algorithms: validate, call down, keep the results."""
