"""From columns to the matrix that a model sees.

An *encoder* turns one column of the table into one or more of the matrix. Those of `numbers`, `categories` and `dates`
have the same members, and `matrix` puts them side by side in an `Encoding`. Models that weigh or measure the columns
as they stand have a scaled encoding. Those that find each column's shape, or are told it, have an unscaled one.
"""

from nearline.tables.columns.encoding.categories import MOST_CATEGORIES, MOST_CODES, Coded, OneHot
from nearline.tables.columns.encoding.dates import Dated
from nearline.tables.columns.encoding.matrix import Encoder, Encoding, full_width
from nearline.tables.columns.encoding.numbers import Filled, Scaled, Unscaled

__all__ = [
    "MOST_CATEGORIES",
    "MOST_CODES",
    "Coded",
    "Dated",
    "Encoder",
    "Encoding",
    "Filled",
    "OneHot",
    "Scaled",
    "Unscaled",
    "full_width",
]
