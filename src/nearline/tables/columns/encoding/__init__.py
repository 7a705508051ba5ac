"""From columns to the matrix that a model sees.

An *encoder* turns one column of the table into one or more of the matrix. Those of `numbers`, `categories` and `dates`
have the same members, and `matrix` puts them side by side in an `Encoding`. There are two encodings: one for models
that weigh or measure the columns as they stand, and an unscaled one for models that find each column's shape.
"""

from nearline.tables.columns.encoding.categories import MOST_CATEGORIES, Coded, OneHot
from nearline.tables.columns.encoding.dates import Dated
from nearline.tables.columns.encoding.matrix import Encoder, Encoding, full_width
from nearline.tables.columns.encoding.numbers import Scaled, Unscaled

__all__ = [
    "MOST_CATEGORIES",
    "Coded",
    "Dated",
    "Encoder",
    "Encoding",
    "OneHot",
    "Scaled",
    "Unscaled",
    "full_width",
]
