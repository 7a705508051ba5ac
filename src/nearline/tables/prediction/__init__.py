"""Applying a fitted model to new tables.

`predictor` has all that a fitted model keeps and saves, and gives the outputs for encoded rows. `answers` reads a table
a block at a time and asks it, with `flags` for what is unusual in a row. `reasons` puts contributions into words. From
those answers, `answer_tables` makes the tables that users get, and `evaluation` the scores. `description` has the parts
of a model's summary, and `known_rows` the rows that a report shows.
"""
