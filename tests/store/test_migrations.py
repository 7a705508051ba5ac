"""Files of an older format are brought up to date. The test pretends to be a release with two more versions."""

import json
import zipfile

import numpy as np
import pytest

import nearline as nl
from nearline.runtime.errors import ModelFileError
from nearline.store import migrations
from tests.store.altering import rewrite

TODAY = migrations.FORMAT_VERSION
X = np.arange(12.0).reshape(6, 2) ** 2


@pytest.fixture
def add_version(monkeypatch):
    """A function that raises the format's version by one, with a given migration to it."""

    def add(migration):
        monkeypatch.setitem(migrations.MIGRATIONS, migrations.FORMAT_VERSION, migration)
        monkeypatch.setattr(migrations, "FORMAT_VERSION", migrations.FORMAT_VERSION + 1)

    return add


def changing_leafsize(change):
    """A migration for a `KDTree`."""

    def migration(record):
        leafsize = change(record.arguments["leafsize"])
        return record._replace(arguments=record.arguments | {"leafsize": leafsize})

    return migration


def test_every_earlier_version_has_a_migration():
    assert sorted(migrations.MIGRATIONS) == list(range(1, migrations.FORMAT_VERSION))


@pytest.mark.parametrize(
    ("file_version", "leafsize"), [(TODAY, (5 + 1) * 10), (TODAY + 1, 5 * 10), (TODAY + 2, 5)]
)
def test_a_file_passes_in_order_through_the_migrations_since_its_version(file_version, leafsize, add_version):
    nl.save(nl.KDTree(X, leafsize=5), "model")
    rewrite(lambda header, _: header.update(format_version=file_version))
    add_version(changing_leafsize(lambda size: size + 1))
    add_version(changing_leafsize(lambda size: size * 10))
    assert nl.load("model").leafsize == leafsize


def test_a_migrated_model_is_saved_in_the_new_version_and_not_migrated_again(add_version):
    nl.save(nl.KDTree(X, leafsize=5), "model")
    add_version(changing_leafsize(lambda size: size + 1))
    nl.save(nl.load("model"), "again")
    with zipfile.ZipFile("again") as archive:
        assert json.loads(archive.read("header.json"))["format_version"] == TODAY + 1
    assert nl.load("again").leafsize == 6


def test_a_model_inside_another_can_have_its_class_and_a_field_renamed(add_version):
    def with_old_names(header, _):
        basis = header["model"]["state"]["basis"]["model"]
        basis["class"] = "Powers"
        basis["state"]["factors"] = basis["state"].pop("scales")

    def to_new_names(record):
        if record.class_name != "Powers":
            return record
        state = dict(record.state)
        state["scales"] = state.pop("factors")
        return record._replace(class_name="PolynomialBasis", state=state)

    model = nl.BasisRegression(nl.PolynomialBasis(2)).fit(X[:, :1], X[:, 1])
    nl.save(model, "model")
    rewrite(with_old_names)
    with pytest.raises(ModelFileError, match="'Powers' is not a model"):
        nl.load("model")
    add_version(to_new_names)
    np.testing.assert_array_equal(nl.load("model").predict(X[:, :1]), model.predict(X[:, :1]))


def test_what_a_migration_returns_is_checked_like_any_file(add_version):
    nl.save(nl.KDTree(X), "model")
    add_version(changing_leafsize(lambda size: -size))
    with pytest.raises(ModelFileError, match="leafsize"):
        nl.load("model")
