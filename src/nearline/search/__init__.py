"""Exact nearest-neighbour search, arrays in and arrays out. `index.Index` is the one way in."""
