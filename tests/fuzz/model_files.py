"""Altered model files that are still well-formed zips, so that the loader's own checks must catch them.

Run `NUMBA_BOUNDSCHECK=1 python -m tests.fuzz.model_files FIRST_SEED COUNT`, and keep what it finds as tests.
"""

import io
import json
import random
import tracemalloc
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import nearline as nl
from nearline.runtime.errors import ModelFileError, NearlineError
from tests.fuzz.running import run
from tests.store.altering import npy_bytes
from tests.store.specimens import RELEASED, answers

FILES = sorted(RELEASED.glob("*/*.nearline"))
# What may replace a value of the header.
VALUES = [
    *(None, True, 0, -1, 1, 2, 49, 10**4, 10**9, 10**30, 0.5, -1e308),
    *("", "x", "__init__", [], [[]], [0, 1]),
    *({"float": "nan"}, {"float": "inf"}, {"dict": []}, {"tuple": [1]}, {"objects": []}),
    {"model": {"class": "KDTree", "arguments": {}, "state": {}}},
]
MOST_BYTES = (
    30e6  # the files have some kilobytes, and a byte for each of an altered 10⁸ rows would be over this
)


def _slots(node):
    """Yield the container and the key of every value in some JSON, at any depth."""
    if not isinstance(node, list | dict):
        return
    keys = range(len(node)) if isinstance(node, list) else node.keys()
    for key in keys:
        yield node, key
        yield from _slots(node[key])


def _altered_array(array, rng):
    """The array with another shape, type or content, or as it is if the chosen change does not apply to it."""
    changes = [
        lambda: array[:0],
        lambda: array[1:],
        lambda: array[..., 1:],
        lambda: array[..., :0],
        lambda: np.concatenate([array, array], rng.choice([0, -1])),
        lambda: array.ravel(),
        lambda: array[None],
        lambda: array.T,
        lambda: array.astype(rng.choice(["i1", "u8", "f2", "f4", "g", "?", "U3", ">f8", "i8"])),
        lambda: np.full_like(array, rng.choice([0, -1, 10**6, 2**31 - 1, np.nan, np.inf, 1e300])),
        lambda: np.where(
            np.arange(array.size).reshape(array.shape) == array.size // 2, rng.choice([-1, 10**9]), array
        ),
        lambda: np.empty((*array.shape[1:], 10**8, 0), array.dtype),
        lambda: np.empty((10**8, 0), array.dtype),
    ]
    try:
        return rng.choice(changes)()
    except (ValueError, TypeError, IndexError, OverflowError):
        return array


def altered(seed):
    """The bytes of a released file after one or two changes, and a list that describes them."""
    rng = random.Random(seed)
    path = rng.choice(FILES)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["header.json"])
    changes = [path.stem]
    for _ in range(rng.choice([1, 1, 2])):
        if rng.random() < 0.5:
            name = rng.choice([name for name in members if name.endswith(".npy")])
            array = _altered_array(np.load(io.BytesIO(members[name])), rng)
            members[name] = npy_bytes(array)
            changes.append(f"{name}: {array.dtype} {array.shape}")
        else:
            node, key = rng.choice(list(_slots(header["model"])))
            value = json.dumps(rng.choice(VALUES))
            changes.append(f"{key} in {json.dumps(node)[:50]}: {value}")
            node[key] = json.loads(value)  # a copy, since the next change may be inside it
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in (members | {"header.json": json.dumps(header)}).items():
            archive.writestr(name, member)
    return content.getvalue(), changes


def load_and_use(path):
    """Load a model and ask it questions. Any error escapes, except a refusal of nearline's own."""
    try:
        model = nl.load(path)
    except ModelFileError:
        return
    with suppress(NearlineError):
        answers(model)


def check(seed):
    """Check that an altered file is refused, or else that its model answers or refuses, and in little memory."""
    with warnings.catch_warnings(action="ignore"):
        content, changes = altered(seed)
        Path("altered.nearline").write_bytes(content)
        try:
            # The first use may compile a kernel, which takes memory too, and is very slow while that is traced.
            load_and_use("altered.nearline")
            tracemalloc.start()
            load_and_use("altered.nearline")
            _, peak = tracemalloc.get_traced_memory()
        except Exception as error:
            error.add_note(str(changes))
            raise
        finally:
            tracemalloc.stop()
    assert peak < MOST_BYTES, changes


if __name__ == "__main__":
    run(check)
