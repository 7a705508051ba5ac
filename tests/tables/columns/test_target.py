import pytest

from nearline.tables.columns.target import read_target
from tests.tables.reading.samples import cells_of


@pytest.mark.parametrize(
    ("hole", "classes", "note"),
    [
        ("", ["01", "1", "NA", "None", "yes"], "read as a label"),
        ("NA", ["01", "1", "None", "yes"], "read as missing"),
    ],
)
def test_labels_stay_as_typed(hole, classes, note):
    cells = cells_of(f"mass,kind\n1,01\n2,1\n3,NA\n4,None\n5,yes\n{hole},yes  \n7,\n")
    target = read_target(cells, "kind", task=None)
    assert target.task == "classification"
    assert target.classes.tolist() == classes
    assert note in target.notes[0]
