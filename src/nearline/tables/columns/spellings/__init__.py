"""How cells are written.

`numerals` has the spellings of a number, and `formats` what a column's cells settle and a model keeps. `reader` gives a
table's text and the evidence in it, from which `settling` decides a column's decimal mark and unit.
"""
