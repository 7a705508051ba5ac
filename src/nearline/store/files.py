"""`save` and `load`."""

import json
import math
import os
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

from numpy.lib import format as npy

from nearline.runtime.arrays import Array
from nearline.runtime.atomic import replacing
from nearline.runtime.errors import NearlineError
from nearline.store.values import ARRAY_KINDS, decode, encode, is_model

FORMAT_VERSION = 1
_HEADER = "header.json"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file, which holds only data and opens in every later release.

    The file is replaced in one step, so a failure leaves the previous one whole. A model with a callable or a
    foreign object among its arguments is refused.

    Examples
    --------
    >>> import nearline
    >>> nearline.save(nearline.KDTree([[0, 0], [3, 4]]), "points.nearline")
    >>> nearline.load("points.nearline").query([3, 3])
    (1.0, np.int64(1))
    """
    if not is_model(model):
        kind = type(model)
        raise NearlineError(
            f"cannot save model: {kind.__module__}.{kind.__name__} is not one of nearline's models"
        )
    arrays: dict[str, Array] = {}

    def keep(array: Array) -> str:
        name = f"{len(arrays)}.npy"
        arrays[name] = array
        return name

    header = {
        "format": "nearline",
        "format_version": FORMAT_VERSION,
        "written_by": import_module("nearline").__version__,
    }
    text = json.dumps(header | encode(model, keep, "model"), allow_nan=False)
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save` or by `nearline fit`. No code in the file is ever run.

    A file that is damaged, or in a newer format, raises `ValueError`.

    Examples
    --------
    >>> import nearline
    >>> nearline.save(nearline.KNeighborsRegressor(1).fit([[0], [10]], [5, 7]), "model.nearline")
    >>> nearline.load("model.nearline").predict([[9]])
    array([7.])
    """
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                members = _members(archive, os.fstat(stream.fileno()).st_size)
                header = json.loads(archive.read(members.pop(_HEADER)))
                if header["format"] != "nearline" or header["format_version"] < 1:
                    raise NearlineError("its header names another format")
                if header["format_version"] <= FORMAT_VERSION:
                    return decode(
                        {"model": header["model"]}, lambda name: _read_array(archive, members.pop(name))
                    )
        except MemoryError:
            raise
        except Exception as error:  # whatever a damaged file trips over, the cause is the file
            cause = (
                f"{error} is missing" if isinstance(error, KeyError) else str(error) or type(error).__name__
            )
            raise NearlineError(f"{path} is not a nearline model file, or is damaged: {cause}") from error
    raise NearlineError(
        f"{path} has format version {header['format_version']}, which is newer than this release reads "
        f"({FORMAT_VERSION}); upgrade nearline"
    )


def _members(archive: zipfile.ZipFile, file_size: int) -> dict[str, zipfile.ZipInfo]:
    """The members by name. Together they are no larger than the file, and each is read only once."""
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise NearlineError("it has compressed members")
    if sum(member.file_size for member in members) > file_size:
        raise NearlineError("its members claim more bytes than it has")
    return {member.filename: member for member in members}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        if npy.read_magic(stream) != (1, 0):
            raise NearlineError(f"{member.filename} is not a version 1.0 array")
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if dtype.kind not in ARRAY_KINDS or dtype.itemsize == 0:
            raise NearlineError(f"{member.filename} holds {dtype}, which is not plain data")
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise NearlineError(f"{member.filename} is not of the size that its shape needs")
        stream.seek(0)
        array: Array = npy.read_array(stream, allow_pickle=False)  # reading to the end checks the CRC
    return array.astype(dtype.newbyteorder("="), copy=False)
