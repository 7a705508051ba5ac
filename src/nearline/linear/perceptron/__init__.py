"""The perceptron, with one learner for each class against the rest.

`state` holds the settings and the learners. `perceptron` has the kernels that update them, written once for all the
forms of `rows`: dense, sparse and dual. `training.Trainer` runs the epochs on one of the `sources` of rows in memory,
where `watchers` can follow it. `over_parts` does the same for rows that come in parts.
"""
