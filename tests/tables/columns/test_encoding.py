"""The names under which an encoding is stored are part of the model file format."""

from nearline.tables.columns.encoding import Encoding, OneHot, Scaled


def test_the_stored_names_and_their_order():
    encoding = Encoding({"size": Scaled(1.0, 2.0, -3.0, 4.0), "town": OneHot(["aue"], reference="ulm")})
    saved = encoding.saved()
    assert list(saved["size"].items()) == [("mean", 1.0), ("deviation", 2.0), ("least", -3.0), ("most", 4.0)]
    assert list(saved["town"].items()) == [("categories", ["aue"]), ("reference", "ulm")]
    assert Encoding.restored(saved) == encoding
