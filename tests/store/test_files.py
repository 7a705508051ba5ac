import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors
from sklearn.exceptions import NotFittedError

from nearline import KDTree, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, load, save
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


def test_what_cannot_be_saved_is_refused_and_the_old_file_stays():
    Path("model").write_text("before")
    with pytest.raises(ValueError, match="cannot save weights: it holds a callable"):
        save(KNeighborsRegressor(weights=np.exp).fit(X, X), "model")
    with pytest.raises(ValueError, match="not one of nearline's models"):
        save(neighbors.NearestNeighbors().fit(X), "model")
    with pytest.raises(NotFittedError):
        save(NearestNeighbors(), "model")
    assert [path.read_text() for path in Path().iterdir()] == ["before"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(format_version=99), "newer.*upgrade"),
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
    with pytest.raises(ValueError, match=message):
        load("model")


def test_a_flipped_bit_or_a_cut_never_gives_another_model():
    save(KDTree(X[:4]), "model")
    whole, refused = Path("model").read_bytes(), 0
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
            Path("model").write_bytes(damaged)
            try:
                tree = load("model")
            except ValueError:
                refused += 1
            else:
                assert (tree.data.tolist(), tree.leafsize) == (X[:4].tolist(), 10)
    assert refused > 1.5 * len(whole)
