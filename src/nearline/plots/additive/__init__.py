"""`effects`: the terms of an additive model, each in a panel.

`picture` chooses the terms and gives them their axes, and `panels` decides how each is drawn: by `curves` as heights,
or by `heat_maps` as colours. For both, `columns` lays one column of a term along an axis.
"""
