"""The HTML report of a fit.

`page` fills in the template `page.html` from a fitted `TableModel`. `pictures` draws those that any model has, and
those that the models themselves offer. `svg` writes each so that its text stays text.
"""
