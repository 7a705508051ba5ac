"""The scan's filters: quick, rough scores that prove most rows to be too far from a query, without measuring them.

Suppose that a query has k rows within the distance D already. A row can only matter if it is within D too. Measuring
it in float64 would settle that, but rounding both vectors to small integers and comparing those is many times quicker.
The rounding moves each vector, but by an amount that we can bound. So if the rounded vectors are further apart than D
plus both bounds, the true ones are further apart than D, and the row is *excluded*. Any other row *passes*, and is
measured unless a smaller D excludes it first. A loose bound therefore costs time, and never changes an answer.

To *measure* a row is to work out its reference distance, which `metrics.protocol` defines. D is such a distance.

The argument has four steps. Each file proves its own, with the floating-point rounding that the step adds.

1. `frames` shifts and scales every vector, so that float32 holds it well, and bounds what float32 loses.
2. `projection`, where the data suits it, keeps only the few directions along which the rows spread.
3. `filters` turns D into a radius R, within which the row must lie after those steps, if it is within D.
4. A *rule* rounds vectors to codes, scores a pair of codes, and turns R into a limit on that score. `codes` says what
   a rule promises. `product_bounds` has the rule for Euclidean, cosine and correlation, and `inner_bounds` that for the
   inner product. Both rest on the integer dot products of `products`. `gap_bounds` has the rules for Manhattan and
   Chebyshev.

`tiles` lays out rows and queries so that many pairs are scored at once, and `encoding` makes and stores their codes.
`cascade` lists the filters that a metric can use, from the quickest to the sharpest, with their costs.
"""
