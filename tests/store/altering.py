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
            np.save(buffer := io.BytesIO(), array)
            archive.writestr(name, array if isinstance(array, bytes) else buffer.getvalue())
