"""The HTML report of a fit, or of a model on new rows.

`findings` gathers what there is to say in either case, and `page` fills in the template `page.html` from that.
`dependence` finds how the predictions move with a column. `charts` draws those curves and the pictures of where a
classifier fails, and `pictures` chooses among them and those of `nearline.plots`. `svg` writes each so that its text
stays text.
"""
