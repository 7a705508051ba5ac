"""From neighbours to predictions, wherever the neighbours were found.

`targets` holds what each training row votes for and how much it counts, and `classes` does so for class labels.
`weighting` turns distances into weights. `rules` turns weighted neighbours into labels, means and explanations.
`vote` puts these together as one request, which a source of neighbours carries out.
"""
