"""A tensor in a graph, with the operators and methods of a NumPy array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

if TYPE_CHECKING:
    from fitsmith.graph.builder import Graph

_END = np.iinfo(np.int64).max


def _binary(operator: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        pair = [self, self.like(other)]
        return self.graph.op(operator, *(pair[::-1] if reflected else pair))

    return apply


def _reduction(operator: str) -> Callable[..., "Value"]:
    def apply(self: "Value", axis: int | Sequence[int], keepdims: bool = False) -> "Value":
        return self.op(operator, np.array(axis, np.int64, ndmin=1), keepdims=int(keepdims))

    return apply


def _bound(given: Any, default: int) -> Any:
    return given if isinstance(given, Value) else [default if given is None else given]


@dataclass(frozen=True, eq=False)
class Value:
    """Unlike in NumPy, types are never promoted: the other operand takes this one's type.

    Dividing integers gives an integer, rounded towards zero.
    """

    graph: "Graph"
    name: str
    dtype: np.dtype
    """Strings are `object`."""

    __array_ufunc__ = None  # so that `array * value` comes here

    def op(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        """An ONNX operator with this as its first input, such as `x.op("Tanh")`."""
        return self.graph.op(operator, self, *others, **attributes)

    def like(self, other: "Value | ArrayLike") -> "Value":
        """A constant or another value, in this one's type."""
        if isinstance(other, Value):
            return other.astype(self.dtype)
        if isinstance(other, np.ndarray) and other.dtype == np.float32:
            return self.graph.constant(other).astype(self.dtype)  # half the size in a file
        return self.graph.constant(other, self.dtype)

    def astype(self, dtype: DTypeLike) -> "Value":
        if np.dtype(dtype) == self.dtype:
            return self
        return self.op("Cast", to=element_type(dtype), dtype=dtype)

    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", reflected=True)
    __mod__ = _binary("Mod")
    __pow__, __and__, __or__ = _binary("Pow"), _binary("And"), _binary("Or")
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    equals, maximum, minimum = _binary("Equal"), _binary("Max"), _binary("Min")
    sum, mean = _reduction("ReduceSum"), _reduction("ReduceMean")
    max, min = _reduction("ReduceMax"), _reduction("ReduceMin")

    def __neg__(self) -> "Value":
        return self.op("Neg")

    def __invert__(self) -> "Value":
        return self.op("Not")

    def __abs__(self) -> "Value":
        return self.op("Abs")

    def __bool__(self) -> bool:
        raise TypeError("A value in a graph is not known until the graph runs. Use `where`.")

    def __getitem__(self, key: Any) -> "Value":
        """Takes slices, integers, `None`, and arrays or values of indices, an axis at a time."""
        result, keys = self, key if isinstance(key, tuple) else (key,)
        axis = sum(each is not None for each in keys)
        for each in reversed(keys):
            axis -= each is not None
            if each is None:
                result = result.op("Unsqueeze", [axis])
            elif not isinstance(each, slice):
                result = result.take(each, axis)
            elif each != slice(None):
                start, stop = _bound(each.start, 0), _bound(each.stop, _END)
                result = result.op("Slice", start, stop, [axis], [each.step or 1])
        return result

    def take(self, indices: "Value | ArrayLike", axis: int = 0) -> "Value":
        if not isinstance(indices, Value):
            indices = np.asarray(indices)
            indices = np.flatnonzero(indices) if indices.dtype == bool else indices
            indices = self.graph.constant(indices, np.int64)
        return self.op("Gather", indices.astype(np.int64), axis=axis)

    def reshape(self, *shape: int) -> "Value":
        """A 0 keeps that axis's length."""
        return self.op("Reshape", shape)

    def length(self, axis: int = 0) -> "Value":
        """Of shape [1], as slices and shapes need."""
        return self.op("Shape", start=axis, end=axis + 1)

    def for_each_row(self, row: ArrayLike, dtype: DTypeLike = np.float64) -> "Value":
        """A constant, repeated as often as this has rows. `[]` gives a matrix of no columns."""
        constant = np.asarray(row, dtype)
        shape = concatenate([self.length(), constant.shape], axis=0)
        return self.graph.op("Expand", constant[None], shape)

    def clip(self, low: "Value | ArrayLike", high: "Value | ArrayLike") -> "Value":
        """NaN stays NaN."""
        return where(self < low, self.like(low), where(self > high, self.like(high), self))

    def isnan(self) -> "Value":
        return self.op("IsNaN")

    def fillna(self, fill: "Value | ArrayLike") -> "Value":
        return where(self.isnan(), self.like(fill), self)

    def exp(self) -> "Value":
        return self.op("Exp")

    def log(self) -> "Value":
        return self.op("Log")

    def argmax(self, axis: int) -> "Value":
        return self.op("ArgMax", axis=axis, keepdims=0)

    def lookup(self, keys: ArrayLike, values: ArrayLike, default: Any) -> "Value":
        """The value of each element's key. Keys are strings or int64, and values any array."""
        table = np.asarray(values)
        table = np.concatenate([table, np.broadcast_to(default, (1, *table.shape[1:]))])
        return self.graph.constant(table)[self.index_in(keys, default=len(table) - 1)]

    def index_in(self, keys: ArrayLike, default: int = -1) -> "Value":
        """Each element's position among distinct strings or int64 keys."""
        listed = np.asarray(keys, self.dtype).tolist()
        if not listed:
            return self.graph.op("Expand", np.int64(default), self.op("Shape"))
        return self.op(
            "ai.onnx.ml.LabelEncoder",
            dtype=np.int64,
            values_int64s=list(range(len(listed))),
            default_int64=default,
            **{"keys_strings" if self.dtype == object else "keys_int64s": listed},
        )


def element_type(dtype: DTypeLike) -> int:
    from onnx.helper import np_dtype_to_tensor_dtype

    return np_dtype_to_tensor_dtype(np.dtype(dtype))


def where(condition: Value, yes: Value | ArrayLike, no: Value | ArrayLike) -> Value:
    """The result has the type of the first branch that is a value, or else of `yes`."""
    if isinstance(yes, Value):
        typed = yes
    else:
        typed = no if isinstance(no, Value) else condition.graph.constant(yes)
    return condition.op("Where", typed.like(yes), typed.like(no), dtype=typed.dtype)


def concatenate(parts: Sequence[Value | ArrayLike], axis: int = 1) -> Value:
    """Side by side unless told otherwise, in the type of the first part that is a value."""
    first = next(part for part in parts if isinstance(part, Value))
    if len(parts) == 1:
        return first
    return first.graph.op("Concat", *map(first.like, parts), axis=axis)
