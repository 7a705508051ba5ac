"""The scan: every row is tried against every query, as cheaply as a proven bound allows.

`scan` cuts the work into batches and chooses among three ways to find the k nearest. `filtered_scan` scores all pairs
with a filter. Those that pass wait in `shortlists`, until `verify` measures them, which means working out their
reference distances. `mutual_scan` does the same for the rows among themselves, with half the scoring.
`plain_scan` works out every reduced distance, such as the sum of squares for Euclidean, and serves where no filter
does. The *direct* scan, in `verify`, simply measures every row, and suits a few queries.

`radius_scan` finds the rows within a radius, and `copies` finds repeated rows, which no filter can tell apart.
"""
