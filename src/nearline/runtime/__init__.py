"""What every algorithm stands on: the compiler, vector operations, threads and array checks."""
