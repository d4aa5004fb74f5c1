"""Functions that onnxruntime lacks in double precision."""

import numpy as np

from fitsmith.graph.value import Value, where


def sqrt(x: Value) -> Value:
    """Correctly rounded, which onnxruntime's float32 root is not on every processor."""
    return x.astype(np.float64).op("Sqrt").astype(x.dtype)


def arctan2(y: Value, x: Value) -> Value:
    """In float64: the float32 angle, and one Newton step."""
    y, x = y.astype(np.float64), x.astype(np.float64)
    x = where(x.equals(0) & y.equals(0), 1, x)
    angle = (y / abs(x)).astype(np.float32).op("Atan").astype(np.float64)
    angle = where(x < 0, where(y < 0, -np.pi, np.pi) - angle, angle)
    sine, cosine = angle.op("Sin"), (angle + np.pi / 2).op("Sin")
    return angle + (y * cosine - x * sine) / (x * cosine + y * sine)


def float32_bits(x: Value) -> Value:
    """The bits of float32 numbers other than NaN, as int64. Zero has no sign."""
    size = abs(x.astype(np.float64)).minimum(2.0**128)
    exponent = (size.maximum(2.0**-126).log() / np.log(2) + 126).astype(np.int64)
    fraction = size * size.like(2.0 ** (149 - np.arange(255)))[exponent]
    return exponent * 2**23 + fraction.astype(np.int64) + (x < 0).astype(np.int64) * 2**31
