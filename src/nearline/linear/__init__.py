"""Linear models, arrays in and arrays out: rows, then a mergeable summary, then a solver."""
