"""Fisher's discriminant, from a summary whose groups are the classes.

`shrinkage` may first steady the scatter within the classes. `fisher` whitens that scatter, and finds the directions and
the discriminants. `decisions` has the two steps that need rows: scores for classes that lie very far apart, and the
threshold of least error.
"""
