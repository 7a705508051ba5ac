"""An index whose rows have ids and groups, and can be added and removed.

The rows lie in a few *segments* of falling size, each with a planner of its own. `segment` has one, and `index` has
the whole, with its updates and searches. `merging` joins the segments' answers in the order of (distance, id).
"""
