"""After `warm_up`, no query compiles or builds anything, whatever its batch size or k."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import nearline as nl
from tests.processes import python
from tests.store.specimens import MAKERS, answers

ROOT = Path(__file__).parents[1]
RANDOM = np.random.default_rng(0)
FLAT = (RANDOM.normal(size=(9000, 6)) @ RANDOM.normal(size=(6, 128))).astype(np.float32)
WIDE = RANDOM.normal(size=(9000, 64)).astype(np.float32)
NARROW = RANDOM.random((60_000, 5))


def classifier(rows):
    return nl.KNeighborsClassifier().fit(rows, np.arange(len(rows)) % 3)


def index(metric, rows):
    """An index with removed vectors, in groups."""
    made = nl.VectorIndex(metric)
    made.add(rows, groups=np.arange(len(rows)) % 50)
    made.remove([0, 1])
    return made


CASES = {
    "a tree that is put off": (classifier, NARROW),
    "stored codes": (classifier, WIDE),
    "a projection": (lambda rows: index("euclidean", rows), FLAT),
    "an index of points": (lambda rows: index("euclidean", rows), NARROW[:9000, :3]),
    "inner products": (lambda rows: index("inner_product", rows), WIDE),
    "bits": (lambda rows: index("jaccard", rows), WIDE > 0),
    "SciPy's tree": (nl.KDTree, NARROW[:9000, :3]),
    "a table": (lambda _: MAKERS["table-blend"](), NARROW),
}


def pauses_of(case, is_warmed):
    make, rows = CASES[case]
    nl.save(make(rows), "model")
    np.save("queries.npy", rows[:1100])
    program = f"from tests.warming import pauses; print(*pauses('model', {is_warmed}))"
    return python(program, PYTHONPATH=ROOT).split()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES)
def test_nothing_is_compiled_or_built_after_a_warm_up(case):
    assert pauses_of(case, is_warmed=True) == []


def test_without_a_warm_up_the_same_queries_do_pause():
    found = pauses_of("a tree that is put off", is_warmed=False)
    assert {"_new_engine", "nearline.search.tree.traversal.answer_queries"} <= set(found)


def test_an_index_stays_warm_as_it_grows_from_nothing():
    program = """
        from unittest import mock
        import numpy as np, nearline
        from nearline.runtime.kernels.cache import KernelCache
        index = nearline.warm_up(nearline.VectorIndex())
        rows = np.random.default_rng(0).random((9000, 3))
        index.add(rows[0])
        with mock.patch.object(KernelCache, "load_overload", side_effect=AssertionError):
            for part in np.array_split(rows[1:], 30):
                ids = index.add(part)
                index.remove(ids[::2])
                index.search(part, 4)
                index.within(part[0], 0.1, among=ids[1::2])
        print(len(index))
    """
    assert python(program) == "4500"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name", ["knn-regressor-cv", "radius-classifier", "fisher", "polynomial-basis", "table-linear"]
)
def test_a_warm_up_changes_no_answer(name):
    model = MAKERS[name]()
    before = answers(model)
    assert nl.warm_up(model) is model
    assert answers(model) == before


def test_what_cannot_be_warmed_up_is_named():
    with pytest.raises(NotFittedError):
        nl.warm_up(nl.KNeighborsClassifier())
    with pytest.raises(nl.NearlineError, match="each of its steps"):
        nl.warm_up(make_pipeline(nl.Ridge()))


def test_the_command_says_where_the_kernels_are_or_why_they_cannot_be_kept():
    nl.save(nl.LinearRegression().fit(NARROW[:9], NARROW[:9, 0]), "model")
    program = """
        import sys
        from nearline.cli import main
        sys.stderr = sys.stdout
        try:
            main(["warm-up", "model"])
        except SystemExit as end:
            print(end.code)
    """
    assert python(program, NEARLINE_CACHE_DIR="cache").splitlines() == [
        "The kernels for model are in cache",
        "0",
    ]
    assert list(Path("cache").glob("*/*"))
    message, status = python(program, NEARLINE_CACHE_DIR="model/cache").splitlines()
    assert "the kernel cache cannot be used" in message
    assert status == "1"
