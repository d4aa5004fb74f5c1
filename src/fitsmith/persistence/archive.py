"""The zip that every stored thing uses: a JSON manifest, arrays and bytes."""

import hashlib
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

import numpy as np

from fitsmith.persistence.atomic import atomic_write
from fitsmith.persistence.codec import SchemaError
from fitsmith.persistence.file_kinds import MANIFEST

MAX_UNPACKED_BYTES = 8 * 2**30
# Opening a file may take this much memory, or this many times the file's size if that is more.
# Models pack two- to threefold and very sparse tables up to a hundredfold; a zip bomb far more.
FREE_MEMORY_BYTES, _MAX_EXPANSION = 400 * 10**6, 150
# The most memory that parsing takes for a byte of JSON, and for each list, object or item in it.
_BYTES_PER_CHARACTER, _BYTES_PER_VALUE = 6, 150
_CHUNK_BYTES = 2**20
T = TypeVar("T")


def write_archive(path: str | os.PathLike[str], kind: str, version: int, content: Any) -> None:
    """Store nested dicts and lists of JSON values, arrays and bytes, atomically."""
    members: dict[str, np.ndarray | bytes] = {}
    stored = _stored(content, members)
    manifest = {"format": f"fitsmith {kind}", "version": version, "content": stored}
    members[MANIFEST] = text = json.dumps(manifest, allow_nan=False).encode()
    with atomic_write(path) as file:
        if (size := _write_zip(file, members, zipfile.ZIP_DEFLATED)) > MAX_UNPACKED_BYTES:
            raise ValueError(f"The {kind} takes {_too_large(size)}")
        if file.seekable() and size + _memory_to_parse(text) > _memory_allowed(file.tell()):
            file.seek(0)  # it packed so well that it would be refused as bloated
            file.truncate()
            _write_zip(file, members, zipfile.ZIP_STORED)


def _stored(value: Any, members: dict[str, np.ndarray | bytes]) -> Any:
    """A value as JSON. Its arrays and bytes are added to `members`, and referred to by name."""
    if isinstance(value, np.generic):
        return _stored(value.item(), members)
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if isinstance(value, list | tuple):
        return [_stored(item, members) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _stored(item, members) for key, item in value.items()}
        return {"$pairs": _stored(list(value.items()), members)}
    if not isinstance(value, np.ndarray | bytes):
        return value
    is_array = isinstance(value, np.ndarray)
    name = f"data/{len(members)}.{'npy' if is_array else 'bin'}"
    members[name] = value
    return {"$array" if is_array else "$bytes": name}


def _write_zip(file: BinaryIO, members: dict[str, np.ndarray | bytes], method: int) -> int:
    """Gives the unpacked size."""
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, value in members.items():
            with archive.open(name, "w", force_zip64=name != MANIFEST) as member:
                if isinstance(value, bytes):
                    member.write(value)
                else:
                    np.lib.format.write_array(member, value, allow_pickle=False)
        return _unpacked_size(archive)


def read_archive(
    path: str | os.PathLike[str], kind: str, version: int, build: Callable[[Any, int], T]
) -> T:
    """Open a file of this `kind`, no newer than `version`, and `build` an object from it.

    `build` is given the content and the version that the file has.
    """
    with open(path, "rb") as file:  # noqa: PTH123 (a missing file keeps its own error)
        try:
            with zipfile.ZipFile(file) as archive:
                refusal = _size_refusal(archive, os.fstat(file.fileno()).st_size)
                refusal = refusal or _format_refusal(archive, kind, version)
                if refusal is None:
                    manifest = json.loads(_read(archive, MANIFEST), object_hook=_restorer(archive))
                    return build(manifest["content"], manifest["version"])
        except SchemaError as error:
            refusal = f"is damaged: {error}."
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            RuntimeError,
        ) as error:
            refusal = f"is damaged, or is not a fitsmith {kind} ({type(error).__name__}: {error})."
    raise ValueError(f"{os.fspath(path)} {refusal}")


def digest(identity: Any) -> str:
    """A file name that stands for some JSON values."""
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def _size_refusal(archive: zipfile.ZipFile, file_size: int) -> str | None:
    if (size := _unpacked_size(archive)) > MAX_UNPACKED_BYTES:
        return f"unpacks to {_too_large(size)}"
    methods = {member.compress_type for member in archive.filelist}
    if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:  # `zipfile` unpacks those unbounded
        return "is packed by a method other than Deflate, which fitsmith does not read."
    memory, allowed = size, _memory_allowed(file_size)
    with archive.open(MANIFEST) as manifest:
        while memory <= allowed and (chunk := manifest.read(_CHUNK_BYTES)):
            memory += _memory_to_parse(chunk)
    if memory > allowed:
        return (
            f"is bloated: opening its {file_size / 1e6:.1f} MB would take more memory than the "
            f"limit of {allowed / 1e6:.0f} MB for a file of that size."
        )
    return None


def _memory_allowed(file_size: int) -> int:
    return max(FREE_MEMORY_BYTES, _MAX_EXPANSION * file_size)


def _memory_to_parse(text: bytes) -> int:
    return _BYTES_PER_CHARACTER * len(text) + _BYTES_PER_VALUE * sum(map(text.count, b"[{,"))


def _format_refusal(archive: zipfile.ZipFile, kind: str, version: int) -> str | None:
    manifest = json.loads(_read(archive, MANIFEST))
    if manifest["format"] != f"fitsmith {kind}":
        return f"is a {manifest['format']}, not a fitsmith {kind}."
    if manifest["version"] > version:
        return (
            f"has format version {manifest['version']}, from a newer fitsmith. This one reads up "
            f"to version {version}: upgrade fitsmith."
        )
    return None


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more is unpacked than the member declares. Reaching its end checks its checksum."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    npy = np.lib.format
    with archive.open(name) as member:
        short_header = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if short_header else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
        size = member.tell() + math.prod(shape) * dtype.itemsize
        # All of the member, so that its checksum is checked, and no more than it could hold.
        if not dtype.itemsize or size != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not an array of the size that it declares")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _restorer(archive: zipfile.ZipFile) -> Callable[[dict[str, Any]], Any]:
    unread = set(archive.namelist())  # each is read once, or a small one could fill the memory

    def restore(record: dict[str, Any]) -> Any:
        for key, read in ("$array", _read_array), ("$bytes", _read):
            if key in record:
                unread.remove(record[key])
                return read(archive, record[key])
        if "$pairs" in record:
            return dict(record["$pairs"])
        return float(record["$float"]) if "$float" in record else record

    return restore


def _unpacked_size(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.filelist)


def _too_large(size: int) -> str:
    return f"{size / 2**30:.1f} GiB, over the limit of {MAX_UNPACKED_BYTES / 2**30:.0f} GiB."
