"""Timing contestants fairly.

`race` takes a row through its rounds and prints it. `contestant` is one library's own process, `libraries` names the
libraries, `timing` has the clock and the check of threads, and `processor` describes the machine.
"""
