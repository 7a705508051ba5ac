"""The models that can be fitted to a table.

`learner` has the interface, `Learner`, and `learners` has one subclass and one file for each model. `catalogue` is the
registry that names them, and `entrants` picks from it those that a fit compares. Nothing else knows one model from
another. A learner is given `rows`, says what memory it takes with a `footprints.Footprint`, and says how it is fitted
to a stream with a plan from `stream_plans`. `fitted` fits one, and holds back the warnings.

The linear models share `planes`, which uses `bases` for curved ones, `contributions` to explain a prediction, and
`equations` to write the model in the table's units. This file imports nothing, so that `catalogue` loads quickly.
"""
