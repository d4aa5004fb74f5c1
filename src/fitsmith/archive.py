"""The zip that every stored thing uses: a JSON manifest, arrays and native model bytes."""

import hashlib
import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fitsmith.atomic import atomic_write

MAX_UNPACKED_BYTES = 8 * 2**30
_MANIFEST = "manifest.json"
T = TypeVar("T")


def write_archive(path: str | os.PathLike[str], kind: str, version: int, content: Any) -> None:
    """Store nested dicts and lists of JSON values, arrays and bytes, atomically."""
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):

        def store(value: Any) -> Any:
            if isinstance(value, np.generic):
                return store(value.item())
            if isinstance(value, float) and not math.isfinite(value):
                return {"$float": str(value)}
            if isinstance(value, list | tuple):
                return [store(item) for item in value]
            if isinstance(value, dict):
                if all(isinstance(key, str) and not key.startswith("$") for key in value):
                    return {key: store(item) for key, item in value.items()}
                return {"$pairs": store(list(value.items()))}
            if not isinstance(value, np.ndarray | bytes):
                return value
            is_array = isinstance(value, np.ndarray)
            name = f"data/{len(archive.filelist)}.{'npy' if is_array else 'bin'}"
            with archive.open(name, "w", force_zip64=True) as member:
                if isinstance(value, bytes):
                    member.write(value)
                else:
                    np.lib.format.write_array(member, value, allow_pickle=False)
            return {"$array" if is_array else "$bytes": name}

        manifest = {"format": f"fitsmith {kind}", "version": version, "content": store(content)}
        with archive.open(_MANIFEST, "w") as member:
            member.write(json.dumps(manifest, allow_nan=False).encode())
        if (size := _unpacked_size(archive)) > MAX_UNPACKED_BYTES:
            raise ValueError(f"The {kind} takes {_too_large(size)}")


def read_archive(
    path: str | os.PathLike[str], kind: str, version: int, build: Callable[[Any], T]
) -> T:
    """Open a file of this `kind`, no newer than `version`, and `build` an object from it."""
    with open(path, "rb") as file:  # noqa: PTH123 (a missing file keeps its own error)
        try:
            with zipfile.ZipFile(file) as archive:
                refusal = _refusal(archive, kind, version)
                if refusal is None:
                    manifest = json.loads(archive.read(_MANIFEST), object_hook=_restorer(archive))
                    return build(manifest["content"])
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


def _refusal(archive: zipfile.ZipFile, kind: str, version: int) -> str | None:
    if (size := _unpacked_size(archive)) > MAX_UNPACKED_BYTES:
        return f"unpacks to {_too_large(size)}"
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != f"fitsmith {kind}":
        return f"is a {manifest['format']}, not a fitsmith {kind}."
    if manifest["version"] > version:
        return (
            f"has format version {manifest['version']}, from a newer fitsmith. This one reads up "
            f"to version {version}: upgrade fitsmith."
        )
    return None


def _restorer(archive: zipfile.ZipFile) -> Callable[[dict[str, Any]], Any]:
    def restore(record: dict[str, Any]) -> Any:
        if "$array" in record:
            # Reading the whole member is what checks its checksum.
            return np.load(io.BytesIO(archive.read(record["$array"])), allow_pickle=False)
        if "$bytes" in record:
            return archive.read(record["$bytes"])
        if "$pairs" in record:
            return dict(record["$pairs"])
        return float(record["$float"]) if "$float" in record else record

    return restore


def _unpacked_size(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.filelist)


def _too_large(size: int) -> str:
    return f"{size / 2**30:.1f} GiB, over the limit of {MAX_UNPACKED_BYTES / 2**30:.0f} GiB."
