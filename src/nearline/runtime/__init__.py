"""What every other package stands on. It knows nothing of neighbours, models or tables.

`errors`, `alerts`, `progress` and `text` are how we speak to users. `arguments`, `arrays` and `saved` check what comes
in from a caller or a model file, and `atomic` writes files. `hints` and `docstrings` serve the public signatures and
`help()`. `parallel` runs work on threads or over parts, `kernels` compiles Python to machine code, and `simd` gives
kernels their vector operations.
"""
