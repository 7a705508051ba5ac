"""The terms that a user writes for a linear model, such as `dose * supp + log(age)`.

`formula` reads the text, and `coding` turns its terms into the columns of a design.
"""
