"""`save` and `load`: the zip of a model file, with its header and a member for each array."""

from __future__ import annotations

import json
import math
import mmap as mapping
import os
import struct
import zipfile
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.lib import format as npy

from nearline.runtime import arguments
from nearline.runtime.arrays import LINE_BYTES, Array
from nearline.runtime.atomic import replacing
from nearline.runtime.errors import ArgumentError, ModelFileError
from nearline.store import migrations
from nearline.store.values import ARRAY_KINDS, Savable, decode, encode, is_model

_HEADER = "header.json"
_NPY_VERSION = (1, 0)
# A member's local header has these fixed bytes, which end in the lengths of its name and of its extra fields.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = struct.Struct("<HH")  # its tag and its length
_PADDING_TAG = 0xD935  # as other tools that align a zip's members have it


class LoadedModel(Savable, Protocol):
    """A model of whichever class its file names. A type checker allows it any member, until `isinstance` narrows it."""

    def __nearline_warm_up__(self) -> None: ...

    def __getattr__(self, name: str) -> Any: ...


def save(model: Savable, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file, which holds only data and opens in every later release.

    Parameters
    ----------
    model : estimator, basis, KDTree, VectorIndex or TableModel
        A fitted model of one of nearline's own classes, and not of a subclass.
    path : str or path-like
        The file to write. It is replaced in one step, so a failure leaves the previous one whole.

    Raises
    ------
    NearlineError
        If the model is not one of nearline's, or has a callable or a foreign object among its arguments.

    Examples
    --------
    >>> import nearline
    >>> nearline.save(nearline.KDTree([[0, 0], [3, 4]]), "points.nearline")
    >>> nearline.load("points.nearline").query([3, 3])
    (1.0, np.int64(1))
    """
    if not is_model(model):
        kind = type(model)
        raise ArgumentError(
            f"cannot save model: {kind.__module__}.{kind.__name__} is not one of nearline's models"
        )
    arrays: dict[str, Array] = {}

    def keep(array: Array) -> str:
        name = f"{len(arrays)}.npy"
        arrays[name] = array
        return name

    header = {
        "format": "nearline",
        "format_version": migrations.FORMAT_VERSION,
        "written_by": import_module("nearline").__version__,
    }
    text = json.dumps(header | encode(model, keep, "model"), allow_nan=False)
    # A bare `ZipInfo` has a fixed date, so the same model always gives the same bytes.
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            with archive.open(_aligned_member(name, archive.start_dir), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=_NPY_VERSION, allow_pickle=False)


def _aligned_member(name: str, offset: int) -> zipfile.ZipInfo:
    """A member whose header is at this offset, and whose content begins on a cache line, so that it can be mapped."""
    member = zipfile.ZipInfo(name)
    unpadded = offset + _LOCAL_HEADER.size + len(name) + _PADDING_FIELD.size + _ZIP64_FIELD_BYTES
    padding = -unpadded % LINE_BYTES
    member.extra = _PADDING_FIELD.pack(_PADDING_TAG, padding) + bytes(padding)
    return member


def load(path: str | os.PathLike[str], *, mmap: bool = False) -> LoadedModel:
    """Read a model written by `save` or by `nearline fit`. No code in the file is ever run.

    Parameters
    ----------
    path : str or path-like
        A model file from this release or any earlier one.
    mmap : bool, default False
        Whether to leave the rows of a neighbours index in the file, so that processes which scan them share their
        memory. The file is verified all the same. While the model is in use the file may be deleted, or replaced as
        `save` does, but nothing may write into it.

    Returns
    -------
    estimator, basis, KDTree, VectorIndex or TableModel
        A model of the class that was saved, fitted as it was.

    Raises
    ------
    NearlineError
        If the file is damaged, is not a model file, or is in a newer format than this release reads.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import nearline
    >>> nearline.save(nearline.KNeighborsRegressor(1).fit([[0], [10]], [5, 7]), "model.nearline")
    >>> nearline.load("model.nearline").predict([[9]])
    array([7.])
    """
    arguments.boolean("mmap", mmap)
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                members = _members(archive, os.fstat(stream.fileno()).st_size)
                header = json.loads(archive.read(members.pop(_HEADER)))
                file_version = _format_version(header)

                def fetch(name: str, are_rows: bool) -> Array:
                    # A member is read only once, or a small file could fill the memory by naming it many times.
                    return _read_array(
                        archive, members.pop(name), stream.fileno() if mmap and are_rows else None
                    )

                if file_version <= migrations.FORMAT_VERSION:
                    return decode({"model": header["model"]}, fetch, file_version)
        except MemoryError:
            raise
        except Exception as error:
            # Here alone every error is caught. zipfile, json and NumPy raise many classes for bad bytes, and any
            # field may be absent or of any type.
            raise ModelFileError(
                f"{path} is not a nearline model file, or is damaged: {_cause(error)}"
            ) from error
    raise ModelFileError(
        f"{path} has format version {file_version}, which is newer than this release reads "
        f"({migrations.FORMAT_VERSION}); upgrade nearline"
    )


def _format_version(header: Any) -> int:
    """The version of our format that a file's header names."""
    if header["format"] == "nearline":
        version = header["format_version"]
        if isinstance(version, int) and version >= 1:
            return version
    raise ModelFileError("its header names another format")


def _cause(error: Exception) -> str:
    """What an error in reading says about the file."""
    if isinstance(error, KeyError):
        return f"{error} is missing"
    return str(error) or type(error).__name__


def _members(archive: zipfile.ZipFile, file_size: int) -> dict[str, zipfile.ZipInfo]:
    """The archive's members by name, once it is known that together they are no larger than the file."""
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ModelFileError("it has compressed members")
    if sum(member.file_size for member in members) > file_size:
        raise ModelFileError("its members claim more bytes than it has")
    return {member.filename: member for member in members}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, descriptor: int | None) -> Array:
    """The array in a member. Its size is checked against the member's before any memory is taken.

    Given the file's `descriptor`, a matrix of numbers is mapped.
    """
    with archive.open(member) as stream:
        if npy.read_magic(stream) != _NPY_VERSION:
            raise ModelFileError(f"{member.filename} is not a version 1.0 array")
        shape, is_fortran, dtype = npy.read_array_header_1_0(stream)
        if dtype.kind not in ARRAY_KINDS or dtype.itemsize == 0:
            raise ModelFileError(f"{member.filename} holds {dtype}, which is not plain data")
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ModelFileError(f"{member.filename} is not of the size that its shape needs")
        if (
            descriptor is not None
            and len(shape) == 2
            and dtype.kind in "biuf"
            and dtype.isnative
            and not is_fortran
        ):
            return _mapped_content(descriptor, member)[stream.tell() :].view(dtype).reshape(shape)
        stream.seek(0)
        array: Array = npy.read_array(stream, allow_pickle=False)  # reading to the end checks the CRC
    return array.astype(dtype.newbyteorder("="), copy=False)


def _mapped_content(descriptor: int, member: zipfile.ZipInfo) -> Array:
    """A member's bytes where they lie in the file, read-only, once they have passed their CRC."""
    file = mapping.mmap(descriptor, 0, access=mapping.ACCESS_READ)
    start = (
        member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(file, member.header_offset))
    )
    content = np.frombuffer(file, np.uint8, member.file_size, start)
    if zlib.crc32(content.data) != member.CRC:
        raise ModelFileError(f"{member.filename} fails its CRC")
    return content
