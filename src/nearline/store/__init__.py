"""Model files: a zip of arrays and a JSON header. The format is described in docs/model-format.md."""
