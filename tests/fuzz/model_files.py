"""Altered model files that are still well-formed zips, so that the loader's own checks must catch them.

Run `NUMBA_BOUNDSCHECK=1 python -m tests.fuzz.model_files FIRST_SEED COUNT`, and keep what it finds as tests.
"""

import io
import json
import random
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np

import nearline as nl
from tests.fuzz.running import run
from tests.store.specimens import RELEASED, answers

FILES = sorted(RELEASED.glob("*/*.nearline"))
VALUES = [
    None,
    True,
    0,
    -1,
    1,
    2,
    49,
    10**4,
    10**9,
    10**30,
    0.5,
    -1e308,
    "",
    "x",
    "__init__",
    [],
    [[]],
    [0, 1],
]
VALUES += [
    {"float": "nan"},
    {"float": "inf"},
    {"dict": []},
    {"tuple": [1]},
    {"objects": []},
]
VALUES += [{"model": {"class": "KDTree", "arguments": {}, "state": {}}}]
MOST_BYTES = 30e6


def _slots(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from _slots(node[key])


def _altered_array(array, rng):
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
    """A file's bytes, and what was done to it."""
    rng = random.Random(seed)
    with zipfile.ZipFile(path := rng.choice(FILES)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header, done = json.loads(members["header.json"]), [path.stem]
    for _ in range(rng.choice([1, 1, 2])):
        if rng.random() < 0.5:
            name, stream = rng.choice([name for name in members if name.endswith(".npy")]), io.BytesIO()
            np.save(stream, array := _altered_array(np.load(io.BytesIO(members[name])), rng))
            members[name] = stream.getvalue()
            done.append(f"{name}: {array.dtype} {array.shape}")
        else:
            node, key = rng.choice(list(_slots(header["model"])))
            done.append(f"{key} in {json.dumps(node)[:50]}")
            node[key] = json.loads(json.dumps(rng.choice(VALUES)))
            done.append(node[key])
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in (members | {"header.json": json.dumps(header)}).items():
            archive.writestr(name, member)
    return content.getvalue(), done


def check(seed):
    """The file is refused, or else the model answers or refuses clearly, and in little memory."""
    with warnings.catch_warnings(action="ignore"):
        content, done = altered(seed)
        Path("altered.nearline").write_bytes(content)
        tracemalloc.start()
        try:
            answers(nl.load("altered.nearline"))
        except ValueError:
            pass
        except Exception as error:
            error.add_note(str(done))
            raise
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    assert peak < MOST_BYTES, done


if __name__ == "__main__":
    for each in FILES:  # compiling takes memory too
        answers(nl.load(each))
    run(check)
