"""What any cross-validation of a table needs, whatever the model.

`copies` gives rows that must stay together one key, and `folds` deals the keys into folds. `scores` names the measures
and their baselines. `calibration` keeps what the rows held out say about new ones, and `probabilities` fits
to them the map from a classifier's scores to its probabilities.
"""
