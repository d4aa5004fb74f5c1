"""Builds ONNX graphs and runs them. onnx and onnxruntime are imported only when that happens."""

from fitsmith.graph.builder import Graph
from fitsmith.graph.session import Session
from fitsmith.graph.sparse import GraphMatrix, SparseValue
from fitsmith.graph.trees import sum_of_trees
from fitsmith.graph.value import Value, concatenate, where

__all__ = [
    "Graph",
    "GraphMatrix",
    "Session",
    "SparseValue",
    "Value",
    "concatenate",
    "sum_of_trees",
    "where",
]
