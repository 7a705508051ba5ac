"""Turning Python into machine code with Numba.

`compile` has the decorators, and says what a kernel may do. `steps` spares the compiler needless work. `cache` keeps
compiled kernels on disk, and `trust` says whether other users could have written there.
"""
