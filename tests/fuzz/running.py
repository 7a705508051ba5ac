"""The loop that the fuzzers share."""

import contextlib
import faulthandler
import resource
import sys
import tempfile
import traceback
from pathlib import Path

_PROJECT = Path(__file__).parents[2]
# Far more than any seed needs. They turn a runaway into a failure, where it would take the machine down or hang.
_MOST_BYTES = 6 << 30
_MOST_SECONDS = 60


def run(check):
    """Try COUNT seeds from FIRST_SEED, and print the first seed of each kind of failure. Any failure exits with 1."""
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
                kind = _kind_of(error)
                if kind not in seen:
                    seen.add(kind)
                    print(
                        f"seed {seed}: {kind}: {error!s:.150}", *getattr(error, "__notes__", ()), flush=True
                    )
    sys.exit(1 if seen else 0)


def _kind_of(error):
    """The class of an error, and the last line of this project's that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if Path(frame.filename).is_relative_to(_PROJECT)]
    last = [frame for frame in ours if "site-packages" not in frame.filename][-1]
    return f"{type(error).__name__} at {Path(last.filename).relative_to(_PROJECT)}:{last.lineno}"
