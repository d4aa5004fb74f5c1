"""Collects operators into an ONNX model."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fitsmith.graph.value import Value, concatenate, element_type

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto

OPSET = 20
"""The first with regular expressions. onnxruntime has run it since 1.17."""
_OPSETS = {"": OPSET, "ai.onnx.ml": 4, "com.microsoft": 1}
_IR_VERSION = 9
_MOST_BYTES = 2 * 10**9
"""A little under the limit of Protocol Buffers."""
RESERVED_PREFIX = "fitsmith::"
"""Starts every internal name, so that none is also the name of an input."""
_RESULT_TYPES: dict[str, DTypeLike] = {
    **dict.fromkeys(["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"], bool),
    **dict.fromkeys(["IsInf", "IsNaN", "RegexFullMatch"], bool),
    **dict.fromkeys(["ArgMax", "ArgMin", "NonZero", "Shape", "Size"], np.int64),
}
Shape = Sequence[int | str]
"""A string names a length that varies, such as "rows"."""


class Graph:
    def __init__(self) -> None:
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: dict[bytes, TensorProto] = {}
        self._numbers = count()

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Value:
        value = Value(self, name, np.dtype(dtype))
        self._inputs.append(_declared(value, shape))
        return value

    def output(self, name: str, value: Value, shape: Shape) -> None:
        from onnx.helper import make_node

        self._nodes.append(make_node("Identity", [value.name], [name]))
        self._outputs.append(_declared(Value(self, name, value.dtype), shape))

    def constant(self, array: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """Equal constants are stored once."""
        array = np.asarray(array, dtype)
        tensor = _tensor(array)
        digest = hashlib.sha256(tensor.SerializeToString()).digest()
        tensor.name = self._new_name()
        dtype = object if array.dtype.kind == "U" else array.dtype
        return Value(self, self._constants.setdefault(digest, tensor).name, np.dtype(dtype))

    def op(self, operator: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Value:
        """Any operator by name, after its domain if it has one: "ai.onnx.ml.Scaler".

        An input is a value, anything that NumPy makes an array of, or None to leave it out. Give
        `dtype` if the result's type is neither the first input's nor that of a test or an index.
        """
        return self.ops(operator, *inputs, dtypes=[dtype], **attributes)[0]

    def ops(
        self, operator: str, *inputs: Any, dtypes: Sequence[Any], **attributes: Any
    ) -> list[Value]:
        """The same for an operator with several results."""
        from onnx.helper import make_node

        domain, _, name = operator.rpartition(".")
        values = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        first = next((value.dtype for value in values if value is not None), None)
        usual = _RESULT_TYPES.get(name, first)
        results = [self._new_value(usual if dtype is None else dtype) for dtype in dtypes]
        attributes = {
            key: _tensor(each) if isinstance(each, np.ndarray) else each
            for key, each in attributes.items()
        }
        names = ["" if value is None else value.name for value in values]
        node = make_node(name, names, [x.name for x in results], domain=domain, **attributes)
        self._nodes.append(node)
        return results

    def in_batches(self, function: Callable[..., Value], inputs: list[Value], rows: int) -> Value:
        """`function(*inputs)`, on so many rows at a time, which bounds the memory that it takes.

        It is never given an empty batch, which many operators would fail on.
        """
        from onnx import helper

        length = inputs[0].length()
        filled = [_with_blank_rows(each, length.equals(0).astype(np.int64)) for each in inputs]
        empty = self._new_value(np.float64)

        def add_batch(trip: Value, earlier: Value) -> Value:
            start = trip.reshape(1) * rows
            stop = start + rows
            result = function(*(each[start:stop] for each in filled))
            return earlier.op("SequenceInsert", result, dtype=result.dtype)

        def declare(batches: Value) -> "ValueInfoProto":
            kind = element_type(batches.dtype)
            return helper.make_tensor_sequence_value_info(batches.name, kind, None)

        body, dtype = self._loop_body(add_batch, empty.dtype, declare)
        self._nodes.append(
            helper.make_node("SequenceEmpty", [], [empty.name], dtype=element_type(dtype))
        )
        trips = ((filled[0].length() + (rows - 1)) / rows)[0]
        batches = self.op("Loop", trips, True, empty, body=body, dtype=dtype)
        return batches.op("ConcatFromSequence", axis=0)[:length]

    def repeat(self, function: Callable[[Value], Value], start: Value, times: Value) -> Value:
        """Apply a function to its own result."""
        body, _ = self._loop_body(
            lambda _, value: function(value), start.dtype, lambda value: _declared(value, None)
        )
        return self.op("Loop", times, True, start, body=body, dtype=start.dtype)

    def _loop_body(
        self,
        step: Callable[[Value, Value], Value],
        dtype: np.dtype,
        declare: Callable[[Value], "ValueInfoProto"],
    ) -> tuple["GraphProto", np.dtype]:
        """`step` takes the trip's number and what the last trip gave. Its result sets the type."""
        from onnx.helper import make_graph

        outer, self._nodes = self._nodes, []
        trip, goes_on, before = map(self._new_value, (np.int64, bool, dtype))
        after, still_goes_on = step(trip, before), goes_on.op("Identity")
        nodes, self._nodes = _needed(self._nodes, {after.name, still_goes_on.name}), outer
        inputs = [_declared(trip, []), _declared(goes_on, [])]
        inputs.append(declare(Value(self, before.name, after.dtype)))
        outputs = [_declared(still_goes_on, []), declare(after)]
        return make_graph(nodes, "loop", inputs, outputs), after.dtype

    def inline(self, model: bytes, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Add another model of the same opset, fed with these values, and give its outputs."""
        from onnx import helper, load_model_from_string, numpy_helper

        other = load_model_from_string(model).graph
        prefix = f"{self._new_name()}/"
        names = {"": ""} | {name: value.name for name, value in inputs.items()}
        for tensor in other.initializer:
            names[tensor.name] = self.constant(numpy_helper.to_array(tensor)).name
        for graph in _with_subgraphs(other):
            for node in graph.node:
                node.ClearField("name")
                for listed in (node.input, node.output):
                    listed[:] = [names.get(name, prefix + name) for name in listed]
            if graph is not other:
                for named in [*graph.input, *graph.output, *graph.initializer, *graph.value_info]:
                    named.name = names.get(named.name, prefix + named.name)
        self._nodes += other.node
        return {
            output.name: Value(
                self,
                names.get(output.name, prefix + output.name),
                helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type),
            )
            for output in other.output
        }

    def to_bytes(self, metadata: Mapping[str, str] | None = None) -> bytes:
        """An ONNX file, without the operators and constants that no output needs."""
        from onnx import helper

        nodes = _needed(self._nodes, {output.name for output in self._outputs})
        graph = helper.make_graph(nodes, "fitsmith", self._inputs, self._outputs)
        all_nodes = [node for each in _with_subgraphs(graph) for node in each.node]
        used = {name for node in all_nodes for name in node.input}
        graph.initializer.extend(x for x in self._constants.values() if x.name in used)
        domains = sorted({"", *(node.domain for node in all_nodes)})
        model = helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
            producer_name="fitsmith",
        )
        helper.set_model_props(model, dict(metadata or {}))
        if sum(part.ByteSize() for part in [*nodes, *graph.initializer]) > _MOST_BYTES:
            raise ValueError("The model is too large for an ONNX file, which holds at most 2 GB.")
        return model.SerializeToString()

    def _new_name(self) -> str:
        return f"{RESERVED_PREFIX}{next(self._numbers)}"

    def _new_value(self, dtype: Any) -> Value:
        return Value(self, self._new_name(), np.dtype(dtype))


def _tensor(array: np.ndarray) -> "TensorProto":
    from onnx.numpy_helper import from_array

    return from_array(array.astype(object) if array.dtype.kind == "U" else array)


def _with_blank_rows(value: Value, count: Value) -> Value:
    shape = concatenate([count, value.op("Shape", start=1)], axis=0)
    blank = value.like("" if value.dtype == object else 0).op("Expand", shape)
    return concatenate([value, blank], axis=0)


def _declared(value: Value, shape: Shape | None) -> "ValueInfoProto":
    from onnx.helper import make_tensor_value_info

    return make_tensor_value_info(value.name, element_type(value.dtype), shape)


def _subgraphs(node: "NodeProto") -> Iterator["GraphProto"]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from _with_subgraphs(attribute.g)


def _with_subgraphs(graph: "GraphProto") -> Iterator["GraphProto"]:
    yield graph
    for node in graph.node:
        yield from _subgraphs(node)


def _needed(nodes: list["NodeProto"], wanted: set[str]) -> list["NodeProto"]:
    kept = []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            kept.append(node)
            wanted.update(node.input)
            wanted.update(x for graph in _subgraphs(node) for own in graph.node for x in own.input)
    return kept[::-1]
