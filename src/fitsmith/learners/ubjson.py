"""Universal Binary JSON (ubjson.org), as far as XGBoost's stored models use it."""

from io import BytesIO
from typing import Any

import numpy as np

_NUMBERS = {b"i": "i1", b"U": "u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def read_ubjson(data: bytes) -> Any:
    """Arrays of one type of number become NumPy's."""
    file = BytesIO(data)
    return _value(file, file.read(1))


def _value(file: BytesIO, marker: bytes) -> Any:
    if marker == b"{":
        starts = iter(lambda: file.read(1), b"}")
        return {_text(file, start): _value(file, file.read(1)) for start in starts}
    if marker == b"[":
        return _array(file)
    if marker == b"S":
        return _text(file, file.read(1))
    return _CONSTANTS[marker] if marker in _CONSTANTS else _numbers(file, marker, 1).item()


def _array(file: BytesIO) -> Any:
    """XGBoost states each array's length."""
    if file.read(1) == b"#":
        return [_value(file, file.read(1)) for _ in range(_value(file, file.read(1)))]
    kind, _ = file.read(1), file.read(1)
    return _numbers(file, kind, _value(file, file.read(1)))


def _numbers(file: BytesIO, marker: bytes, count: int) -> np.ndarray:
    dtype = np.dtype(_NUMBERS[marker])
    return np.frombuffer(file.read(count * dtype.itemsize), dtype, count)


def _text(file: BytesIO, length_marker: bytes) -> str:
    return file.read(_numbers(file, length_marker, 1).item()).decode()
