"""A table's model against gradient boosting and the explainable boosting machine (EBM), on ten public tables.

`splits` has the tables and the measure of error, `fits` has what each library does with one, `measuring` times those
fits, and `report` prints the results.
"""
