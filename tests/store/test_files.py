"""`save` and `load`: a copy is faithful, and what is not a whole model file is refused."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors
from sklearn.exceptions import NotFittedError

from nearline import (
    KDTree,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    Perceptron,
    load,
    save,
)
from nearline.runtime.errors import ArgumentError, ModelFileError
from tests.store.altering import rewrite

X = np.random.default_rng(0).random((40, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "π"])


def through_a_file(model):
    save(model, "model")
    return load("model")


@pytest.mark.parametrize("copy", [through_a_file, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize(
    ("model", "X", "y", "method"),
    [
        (NearestNeighbors(metric="cosine"), np.float32(X), None, "kneighbors"),
        (NearestNeighbors(p=np.inf, n_neighbors=np.int64(2)), X, None, "kneighbors"),
        (KNeighborsClassifier(p=3), FRAME, pd.Series(["ja", "nein", "01", ""] * 10), "predict"),
        (KNeighborsClassifier(weights="distance"), X, X > 0.5, "predict_proba"),
        (KNeighborsRegressor(algorithm="brute"), np.uint8(X * 255), X[:, :1], "predict"),
    ],
)
def test_a_copy_answers_as_the_original(model, X, y, method, copy):
    twin = copy(model.fit(X, y))
    assert twin.get_params() == model.get_params()
    assert vars(twin).keys() == vars(model).keys()
    np.testing.assert_array_equal(getattr(twin, method)(X), getattr(model, method)(X), strict=True)


def test_a_tree_is_saved_as_its_points():
    np.testing.assert_array_equal(through_a_file(KDTree(X)).query(X + 0.1, 3), KDTree(X).query(X + 0.1, 3))
    with np.load("model", allow_pickle=False) as members:
        assert set(members) == {"header.json", "0"}
        np.testing.assert_array_equal(members["0"], X)


def test_the_fitted_metric_is_saved_even_if_the_argument_has_changed_since():
    model = NearestNeighbors(p=1).fit(X).set_params(p=2)
    np.testing.assert_array_equal(through_a_file(model).kneighbors(X), model.kneighbors(X))


def test_a_random_state_goes_on_where_it_was_and_its_position_is_checked():
    generator = np.random.RandomState(0)
    model = Perceptron(random_state=generator).fit(np.eye(2), [0, 1])
    generator.normal()  # these are drawn in pairs, so the state now holds the second
    np.testing.assert_array_equal(through_a_file(model).random_state.normal(size=3), generator.normal(size=3))

    def move_beyond_the_words(header, _):
        header["model"]["arguments"]["random_state"]["random_state"]["tuple"][2] = 625

    rewrite(move_beyond_the_words)
    with pytest.raises(ModelFileError, match="random state is out of range"):
        load("model")


def test_what_cannot_be_saved_is_refused_and_the_old_file_stays():
    Path("model").write_text("before")
    with pytest.raises(ModelFileError, match="cannot save weights: it holds a callable"):
        save(KNeighborsRegressor(weights=np.exp).fit(X, X), "model")
    with pytest.raises(ArgumentError, match="not one of nearline's models"):
        save(neighbors.NearestNeighbors().fit(X), "model")
    with pytest.raises(NotFittedError):
        save(NearestNeighbors(), "model")
    assert [path.read_text() for path in Path().iterdir()] == ["before"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(format_version=99), "newer.*upgrade"),
        (lambda header, _: header.update(format_version=0), "another format"),
        (lambda header, _: header.update(format_version=1.5), "another format"),
        (lambda header, _: header.update(format_version="1"), "another format"),
        (lambda header, _: header.update(format="other"), "another format"),
        (lambda header, _: header["model"].update({"class": "load"}), "not a model"),
        (lambda header, _: header["model"]["state"].update(columns=4), "shape"),
        (lambda header, _: header["model"]["state"].update(metric="minkowski"), "damaged"),
        (lambda header, _: header["model"]["state"].update(labels={"array": "0.npy"}), "missing"),
        (lambda _, arrays: arrays["0.npy"].fill(np.nan), "NaN"),
        (lambda _, arrays: arrays["2.npy"].fill(2), "not one of the classes"),
        (lambda _, arrays: arrays["2.npy"].fill(-1), "not one of the classes"),
        (lambda _, arrays: arrays.update({"2.npy": arrays["2.npy"][:5]}), "shape"),
        (lambda _, arrays: arrays.update({"1.npy": np.array([print, 1])}), "not plain data"),
    ],
)
def test_an_altered_file_is_refused(change, message):
    save(KNeighborsClassifier().fit(X, X[:, 0] > 0.5), "model")
    rewrite(change)
    with pytest.raises(ModelFileError, match=message):
        load("model")


def write_zip(member, content):
    with zipfile.ZipFile("model.npz", "w") as archive:
        archive.writestr(member, content)


@pytest.mark.parametrize(
    "write",
    [
        lambda: Path("model.npz").touch(),
        lambda: Path("model.npz").write_bytes(pickle.dumps(KDTree(X))),
        lambda: np.savez("model.npz", X),
        lambda: np.savez_compressed("model.npz", X),
        lambda: write_zip("header.json", "not JSON"),
        lambda: write_zip("header.json", "[1, 2]"),
    ],
    ids=["empty", "pickle", "arrays", "compressed", "text", "other-json"],
)
def test_a_foreign_file_is_refused_by_name(write):
    write()
    with pytest.raises(ModelFileError, match=r"model\.npz is not a nearline model file"):
        load("model.npz")


def test_a_flipped_bit_or_a_cut_never_gives_another_model():
    save(KDTree(X[:4]), "model")
    whole = Path("model").read_bytes()
    refused = 0
    for place in range(len(whole)):
        cut = whole[:place]
        flipped = cut + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        for damaged in (cut, flipped):
            Path("model").write_bytes(damaged)
            try:
                tree = load("model")
            except ModelFileError:
                refused += 1
            else:
                assert tree.data.tolist() == X[:4].tolist()
                assert tree.leafsize == 10
    assert refused > 1.5 * len(whole)  # every cut, and most flips: a zip also has fields that nobody reads
