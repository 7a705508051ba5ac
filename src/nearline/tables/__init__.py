"""From a table as people save it to a scored model and its predictions.

The sub-packages, lowest first: `reading` turns files and frames into blocks of cells, and `columns` finds what the
cells mean and encodes them. `scoring` has folds and scores, and `models` the models that can be fitted. `streaming`
makes a dataset of the rows, whether they are held or read again for each pass. `selection` compares the models on it,
and `prediction` applies the best to new tables. `tasks` has the commands that fit no model.

`model.py` is the public face, `TableModel`, with its types in `hints.py`, the keywords that its methods share in
`keywords.py`, and its docstring entries in `entries.py`. `access.py` has what else the command line and the report need
of it. This file imports nothing, because the command line loads it for `--help`.
"""
