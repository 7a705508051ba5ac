"""Model files: a zip of arrays and a JSON header, which holds only data. docs/model-format.md describes the format.

`files` has `save` and `load`, and reads and writes the zip. `values` turns a model into JSON that points to arrays, and
back. `migrations` has the format's version, and brings what an older release saved up to date. What is saved of a model
is the affair of its own class: see `runtime.saved`.
"""
