"""Whether a plane separates two classes, with a proof either way.

`separability.decide` is the way in. It solves the linear program of `hulls` on a growing set of rows, and accepts only
what `witnesses` can prove. `margin` widens a proved plane, and bounds the perceptron's mistakes. All of them see the
data as `centered_rows`.
"""
