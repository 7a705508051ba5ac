"""Comparing models on a table by cross-validation, and fitting the best.

`fitting` is the way in. It makes a dataset, and gives it to one of two validators: `refitting` for a table in memory,
and `from_summaries` for a stream. `validation` has what they share: the folds, the rules for leaving a model out, and
the form of their result. `held_out` collects and calibrates a model's answers, and `ranking` compares them.
`importance` weighs the winner's columns. `diagnostics` finds the notes and warnings that go with the result. For some
it needs `trials`, which fits the winner again, to test a leak, or the `suspects` for a group or a time.
"""
