"""The summary of rows, from which least squares and Fisher's discriminant are solved.

`observations` holds rows with their targets, weights and groups. `summarise` turns them into a `summary.Summary`: by
`cross_products` where that is accurate, and otherwise by Householder reflections. Summaries merge, so rows may come in
parts. `rank` reads from a summary which columns are independent.
"""
