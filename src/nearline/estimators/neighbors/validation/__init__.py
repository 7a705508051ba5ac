"""Cross-validation of k-NN, from one search for each metric and fold.

The k nearest voters are the first k of the largest number tried, so every k and every weighting can be scored from one
search, with the result that a refit would give. `folds` says which rows are held out and finds their voters. `scoring`
scores one fold's votes. `grid` goes through the candidates and folds, and lays out the results.
"""
