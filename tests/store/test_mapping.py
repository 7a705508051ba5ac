"""`load(path, mmap=True)` leaves the rows in the file, and is otherwise the same as `load`."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import nearline as nl
from nearline.runtime.errors import ModelFileError
from tests.store.altering import rewrite

X = np.random.default_rng(0).normal(size=(8000, 256)).astype(np.float32)
LABELS = np.arange(len(X)) % 3


def filled(metric="euclidean", vectors=X):
    index = nl.VectorIndex(metric)
    index.add(vectors)
    return index


def nearest(model, queries):
    return model.search(queries, 5) if isinstance(model, nl.VectorIndex) else model.kneighbors(queries)


@pytest.mark.parametrize(
    "make",
    [
        filled,
        lambda: filled("hamming", np.tile(X > 0, 8)),
        lambda: nl.NearestNeighbors().fit(X),
        lambda: nl.KNeighborsClassifier().fit(X, LABELS),
    ],
)
def test_a_mapped_model_holds_no_copy_of_its_rows_and_answers_alike(make):
    model = make()
    queries = np.stack([model[i] for i in range(3)]) if isinstance(model, nl.VectorIndex) else X[:3]
    expected = nearest(model, queries)
    nl.save(model, "model")
    tracemalloc.start()
    loaded = nl.load("model", mmap=True)
    found = nearest(loaded, queries)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(found, expected)
    assert held < 0.2 * Path("model").stat().st_size


def test_a_mapped_model_can_be_updated_and_saved_over_its_own_file():
    nl.save(filled(), "index")
    index = nl.load("index", mmap=True)
    other = nl.load("index", mmap=True)
    index.remove(0)
    index.add(X[0], [1])
    nl.save(index, "index")
    for model in (index, nl.load("index", mmap=True)):
        assert model.search(X[0], 1)[1].tolist() == [1]
    Path("index").unlink()
    assert other.search(X[0], 1)[1].tolist() == [0]

    nl.save(nl.KNeighborsClassifier(1).fit(X[1:], LABELS[1:]), "model")
    nl.save(nl.load("model", mmap=True).partial_fit(X[:1], [2]), "model")
    assert nl.load("model", mmap=True).predict(X[:2]).tolist() == [2, 1]


def test_a_mapped_file_is_verified():
    nl.save(filled(), "model")
    whole = bytearray(Path("model").read_bytes())
    whole[len(whole) // 2] ^= 1
    Path("damaged").write_bytes(whole)
    with pytest.raises(ModelFileError, match="CRC"):
        nl.load("damaged", mmap=True)
    rewrite(lambda _, arrays: arrays["0.npy"][-1].fill(np.nan))
    with pytest.raises(ModelFileError, match="NaN"):
        nl.load("model", mmap=True)


def test_a_file_whose_arrays_are_not_aligned_can_be_mapped():
    model = nl.NearestNeighbors().fit(X[:50].astype(float))
    nl.save(model, "model")
    rewrite(lambda header, _: header.update(written_by="0.1"))
    np.testing.assert_array_equal(nl.load("model", mmap=True).kneighbors(X[:3]), model.kneighbors(X[:3]))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("ids", lambda ids: ids[::-1], "increasing order"),
        ("ids", lambda ids: ids[1:], "shape"),
        ("ids", lambda ids: ids + 1, "out of range"),
        ("groups", lambda groups: groups + 2, "has no name"),
    ],
)
def test_an_altered_index_is_refused(name, change, message):
    def alter(header, arrays):
        member = header["model"]["state"][name]["array"]
        arrays[member] = change(arrays[member])

    nl.save(filled(vectors=X[:9]), "model")
    rewrite(alter)
    with pytest.raises(ModelFileError, match=message):
        nl.load("model")
