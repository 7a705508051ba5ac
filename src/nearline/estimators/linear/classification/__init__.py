"""The linear classifiers, and the check of separability.

`classifiers` turns scores into decisions for all of them. Fisher's discriminant is `fisher`, on top of `fisher_fitting`
and `fisher_quantities`. The perceptrons share `mistake_driven`: the primal one is `perceptron`, on top of
`perceptron_fitting`, and the dual one is `kernel_perceptron`. `separability` stands alone.
"""
