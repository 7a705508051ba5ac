"""Hidden groups, drift and leaks get a warning, and ordinary tables get none."""

import re

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import nearline
from nearline.tables.selection import trials

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")


def advice(model):
    """The options that the warnings of a flattering score advise."""
    return [warning.rpartition(" use ")[2] for warning in model.warnings_ if "may flatter:" in warning]


def with_people(random, name, spell, level=1.0, people=40, visits=10):
    person = random.permutation(np.repeat(np.arange(people), visits))
    a, b, own = random.normal(size=(3, people))[:, person]
    noise = random.normal(size=(3, len(person))) / 10
    return {
        name: [spell(each) for each in person],
        "a": a + noise[0],
        "b": b + noise[1],
        "y": a + level * own + noise[2],
    }


def with_drift(random, name, spell, level=1.0, rows=400):
    step = random.permutation(rows)
    x, noise = random.normal(size=(2, rows))
    wander = np.cumsum(random.normal(size=rows)) / 10 + 2 * np.sin(np.arange(rows) * 30 / rows)
    return {name: [spell(each) for each in step], "x": x, "y": x + level * wander[step] + noise / 3}


GROUPS = {"patient": int, "g": "p{:03}".format, "q": int, "CustomerID": "c-{:x}".format}
TIMES = {
    "when": lambda step: str(np.datetime64("2020-01-01") + step),
    "t": float,
    "Order day": int,
    "s": lambda step: 1_600_000_000 + 3600 * step,
}


@pytest.mark.parametrize("name", GROUPS)
def test_hidden_groups_are_caught(name):
    for seed in range(5):
        table = with_people(np.random.default_rng(seed), name, GROUPS[name])
        assert advice(nearline.TableModel("y", model="knn").fit(table)) == [f'group="{name}"']


@pytest.mark.parametrize("name", TIMES)
def test_drift_is_caught_in_unsorted_rows(name):
    for seed in range(5):
        table = with_drift(np.random.default_rng(seed), name, TIMES[name])
        assert advice(nearline.TableModel("y", model="additive").fit(table)) == [f'time="{name}"']


SHAPES = {
    "late step": lambda i, random: 3.0 * (i > 850),
    "cycle": lambda i, random: 2 * np.sin(i / 50 + random.uniform(0, 6)),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["Date of Sale", "Time (s)"])
def test_drift_is_caught_in_sorted_rows(shape, name):
    i = np.arange(1000)
    times = np.datetime64("2020-01-01") + i if name == "Date of Sale" else i / 8
    for seed in range(3):
        random = np.random.default_rng(seed)
        x, noise = random.normal(size=(2, 1000))
        table = {name: times, "x": x, "y": x + SHAPES[shape](i, random) + noise / 2}
        assert advice(nearline.TableModel("y", model="additive").fit(table)) == [f'time="{name}"']


@pytest.mark.parametrize("name", ["patientid", "patient_name", "Site Code", "subject_number"])
def test_a_few_groups_are_known_by_their_name(name):
    random = np.random.default_rng(0)
    person = random.integers(15, size=600)
    x, noise = random.normal(size=(2, 600))
    table = {
        name: [f"P{each}" for each in person],
        "x": x,
        "y": x + 2 * random.normal(size=15)[person] + noise / 3,
    }
    assert advice(nearline.TableModel("y", model="linear").fit(table)) == [f'group="{name}"']


def test_a_dropped_group_and_a_classifier():
    table = with_people(np.random.default_rng(0), "q", int, level=2)
    table["y"] = table["y"] > 0
    assert advice(nearline.TableModel("y", model="knn", drop=["q"]).fit(table)) == ['group="q"']
    assert advice(nearline.TableModel("y", model="knn", group="q").fit(table)) == []


def test_the_warning_has_the_reported_score_and_the_one_with_the_flag():
    table = with_people(np.random.default_rng(0), "patient", int)
    arguments = {"model": "knn", "settings": {"n_neighbors": 3}, "features": ["a", "b"]}
    plain = nearline.TableModel("y", **arguments).fit(table)
    grouped = nearline.TableModel("y", group="patient", **arguments).fit(table)
    before, after = re.search(r"R² falls from (\S+) to (\S+) ", plain.warnings_[0]).groups()
    assert before == f"{plain.score_:.3f}"
    assert float(after) == pytest.approx(grouped.score_, abs=0.15)


@pytest.mark.parametrize("way", ["sampled", "streamed"])
def test_a_large_table_is_tried_on_a_sample(way, monkeypatch):
    monkeypatch.setattr(trials, "_MOST_ROWS", 3000)
    monkeypatch.setattr(trials, "_SAMPLED_ROWS", 2000)
    csv.write_csv(pa.table(with_people(np.random.default_rng(0), "g", "p{}".format, visits=300)), "t.csv")
    model = nearline.TableModel("y", model="linear").fit("t.csv", memory="1MB" if way == "streamed" else None)
    assert advice(model) == ['group="g"']
    assert "in a sample of" in model.warnings_[0]


def test_under_one_independent_table_in_twenty_gets_an_alarm():
    models = [{"model": "linear"}, {"model": "additive"}, {"model": "knn", "settings": {"metric": "learned"}}]
    alarms = 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        rows = int(random.choice([60, 150, 400]))
        table = with_drift(random, "date", TIMES["when"], level=0, rows=rows)
        town = random.integers(8, size=rows)
        age = random.integers(20, 60, size=rows)
        table["y"] += random.normal(size=8)[town] + np.sin(age / 8)
        table |= {
            "patient": random.integers(rows // 5, size=rows),
            "town": [f"t{n}" for n in town],
            "age": age,
        }
        alarms += bool(advice(nearline.TableModel("y", **models[seed % 3]).fit(table)))
    assert alarms < 3


def test_a_counter_in_a_file_that_is_sorted_by_class_is_no_time():
    random = np.random.default_rng(0)
    y = np.repeat(list("abc"), 50)
    table = {"id": np.arange(150), "x": random.normal(size=150) + np.repeat([0, 2, 4], 50), "y": y}
    assert nearline.TableModel("y", model="knn").fit(table).warnings_ == []


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("penguins", "species"),
        ("penguins", "body_mass_g"),
        ("insurance", "charges"),
        ("telco", "Churn"),
        ("adult", "class"),
    ],
)
def test_ordinary_tables_get_no_alarm(data, name, target):
    model = nearline.TableModel(target, model="additive").fit(data / f"tables/{name}.csv")
    assert not [warning for warning in model.warnings_ if re.search("may flatter:|give away", warning)]


def test_the_people_of_the_parkinsons_table(data):
    model = nearline.TableModel("total_UPDRS", model="knn", drop=["motor_UPDRS"])
    assert advice(model.fit(data / "tables/parkinsons_updrs.data"))[0] == 'group="subject#"'


def test_the_days_and_the_leak_of_the_bike_table(data):
    path = data / "tables/bike_hour.csv"
    honest = nearline.TableModel("cnt", model="additive", drop=["casual", "registered"]).fit(path)
    assert advice(honest) == ['time="dteday"']
    leaking = nearline.TableModel("cnt", model="linear").fit(path)
    assert leaking.warnings_[0].startswith('columns "registered", "casual" together predict the target')


@pytest.mark.parametrize("model", ["linear", "additive"])
def test_a_near_perfect_fit_names_its_columns(model):
    columns = dict(zip("abcdefg", np.random.default_rng(0).normal(size=(7, 300)), strict=True))
    y = 3 * columns["f"] - 2 * columns["b"] + columns["d"]
    (warning,) = nearline.TableModel("y", model=model).fit(columns | {"y": y}).warnings_
    assert warning.startswith('columns "f", "b", "d" together')
    noisy = y + np.random.default_rng(1).normal(size=300)
    assert nearline.TableModel("y", model=model).fit(columns | {"y": noisy}).warnings_ == []
