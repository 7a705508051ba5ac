"""What any cross-validation of a table needs, whatever the model.

`copies` gives rows that must stay together one key, `folds` deals the keys into folds, and `splits` says which rows
each fold learns from, shuffled or forward in time. `scores` names the measures and their baselines, and `outcomes` has
the sums behind them, with `ranks` for those that need the rows in order. `probabilities` fits the map from a
classifier's scores to its probabilities, and `decisions` has the choice between two classes. `calibration` keeps what
the rows held out say about new ones, with `error_scale` for the width of intervals. `fingerprints` recognises the
training rows in another table.
"""
