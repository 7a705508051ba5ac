"""Fuzzers of what nearline reads: `model_files` and `tables`.

Each has a function `check(seed)`, which makes one odd input and raises unless it is read, or refused with an error of
nearline's own classes. `running` tries many seeds for `make fuzz`. `test_fuzz` tries a few, and keeps what was found.
"""
