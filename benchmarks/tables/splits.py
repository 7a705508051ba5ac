"""The ten tables, their division into training and test rows, and the error of a prediction."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import data

HELD_OUT = 0.25


@dataclass(frozen=True)
class Table:
    """A file of public data, and what is predicted in it. `reading` has keywords for `pandas.read_csv`.

    `task` is what nearline is told, where it would otherwise take the target for something else.
    """

    file: str
    target: str
    is_classification: bool = False
    dropped: tuple[str, ...] = ()
    task: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)


TABLES = {
    "housing": Table("tables/housing.csv", "median_house_value"),
    "bike_hour": Table("tables/bike_hour.csv", "cnt", dropped=("instant", "dteday", "casual", "registered")),
    "insurance": Table("tables/insurance.csv", "charges"),
    "concrete": Table("tables/concrete.csv", "compressive_strength", dropped=("rownames",)),
    "winequality-red": Table(
        "tables/winequality-red.csv", "quality", task="regression", reading={"sep": ";"}
    ),
    "titanic": Table(
        "tables/titanic.csv",
        "Survived",
        is_classification=True,
        dropped=("PassengerId", "Name", "Ticket", "Cabin"),
    ),
    "telco": Table(
        "tables/telco.csv",
        "Churn",
        is_classification=True,
        dropped=("customerID",),
        reading={"na_values": [" "]},
    ),
    "adult": Table("tables/adult.csv", "class", is_classification=True),
    "mlc_churn": Table("tables/mlc_churn.csv", "churn", is_classification=True, dropped=("rownames",)),
    "letter-recognition": Table(
        "letter-recognition.data",
        "letter",
        is_classification=True,
        reading={"names": ["letter", *(f"x{column}" for column in range(1, 17))]},
    ),
}


@dataclass(frozen=True)
class Split:
    """A table's training rows and test rows. Both frames have the target among their columns."""

    table: Table
    train: pd.DataFrame
    test: pd.DataFrame

    def error(self, prediction, classes=None):
        """The root mean squared error on the test rows: of numbers, or of a column of probabilities for each class."""
        truth = self.test[self.table.target].to_numpy()
        if self.table.is_classification:
            truth = truth.astype(str)[:, None] == np.asarray(classes).astype(str)
            if not truth.any(axis=1).all():
                raise ValueError(f"a test row's label is not among the classes {classes}")
        if np.shape(prediction) != truth.shape:
            raise ValueError(f"the prediction has shape {np.shape(prediction)}, and the truth {truth.shape}")
        return float(np.sqrt(np.mean((np.asarray(prediction, float) - truth) ** 2)))


def read_split(table, seed):
    """The `Split` of a table's file, or None if the file is absent."""
    if path := data.shared(table.file):
        return split_rows(table, pd.read_csv(path, **table.reading), seed)
    return None


def split_rows(table, frame, seed):
    """Drop the unused columns and then the repeated rows, and hold out a random part of the rest."""
    rows = frame.drop(columns=list(table.dropped)).drop_duplicates()
    order = np.random.default_rng(seed).permutation(len(rows))
    test, train = np.split(order, [int(HELD_OUT * len(rows))])
    return Split(table, rows.iloc[train].reset_index(drop=True), rows.iloc[test].reset_index(drop=True))
