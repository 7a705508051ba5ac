"""Changing a model file so that it is still a well-formed zip."""

import io
import json
import zipfile

import numpy as np


def rewrite(change):
    """Alter the file "model" through `change(header, arrays)`, with valid checksums."""
    with zipfile.ZipFile("model") as archive:
        header = json.loads(archive.read("header.json"))
        arrays = {name: np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")}
    change(header, arrays)
    with zipfile.ZipFile("model", "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        for name, array in arrays.items():
            archive.writestr(name, npy_bytes(array))


def npy_bytes(array):
    """The content of a member that holds `array`."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
