"""The loop that the fuzzers share."""

import contextlib
import faulthandler
import resource
import sys
import tempfile
import traceback

_MOST_BYTES, _MOST_SECONDS = 6 << 30, 60


def run(check):
    """Try COUNT seeds from FIRST_SEED, and print the first seed of each kind of failure."""
    first, count = map(int, sys.argv[1:])
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    faulthandler.enable()
    seen = set()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for seed in range(first, first + count):
            faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True)
            try:
                check(seed)
            except Exception as error:
                frames = [
                    f for f in traceback.extract_tb(error.__traceback__) if "site-packages" not in f.filename
                ]
                if (
                    kind := (type(error).__name__, frames[-1].filename.split("/")[-1], frames[-1].lineno)
                ) not in seen:
                    print(seed, *kind, str(error)[:150], *getattr(error, "__notes__", ()), flush=True)
                seen.add(kind)
    sys.exit(bool(seen))
