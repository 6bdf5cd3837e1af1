"""A builder of ONNX graphs from NumPy-like expressions."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pipeline.utils.arrays import Array

# Not the newest versions, so that older runtimes can read the file.
_IR_VERSION = 10
_ML_DOMAIN = "ai.onnx.ml"
_OPSETS = {"": 21, _ML_DOMAIN: 4}
_BATCH_AXIS = "N"


class Tensor:
    """A value in a graph. Operators add nodes, and convert other operands to constants."""

    __array_ufunc__ = None  # Makes `array * tensor` call `__rmul__`.

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        """Return the result of an ONNX operator whose first operand is this tensor."""
        return self.graph.add_node(operator, self, *operands, **attributes)

    def __add__(self, other: Any) -> Tensor:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> Tensor:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> Tensor:
        return self.apply("MatMul", other)

    def __neg__(self) -> Tensor:
        return self.apply("Neg")

    def cast(self, dtype: type) -> Tensor:
        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def clip(self, lower: Any, upper: Any) -> Tensor:
        return self.apply("Max", lower).apply("Min", upper)

    def sum(self, axis: int, keepdims: bool = False) -> Tensor:
        return self.apply("ReduceSum", [axis], keepdims=keepdims)

    def argmax(self) -> Tensor:
        """Return the index of each row's first maximum."""
        return self.apply("ArgMax", axis=1, keepdims=False)

    def take_columns(self, indices: Any) -> Tensor:
        return self.apply("Gather", indices, axis=1)

    def look_up(self, table: Any) -> Tensor:
        """Return `table[self]`."""
        return self.graph.add_node("Gather", table, self)

    def where(self, if_true: Any, if_false: Any) -> Tensor:
        """Return `np.where(self, if_true, if_false)`."""
        return self.apply("Where", if_true, if_false)

    def encode_strings(self, codes: dict[str, int], default: int) -> Tensor:
        """Return each string's code, or `default` if it has none."""
        table = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
        return self.apply("LabelEncoder", domain=_ML_DOMAIN, default_int64=default, **table)

    def find_last_knots(self, knots: Array) -> Tensor:
        """Return the flat index of the last of each column's sorted `knots` that is <= the value.

        `knots` has the shape (columns, knots). This is a binary search, since comparing with all
        knots would take their count times the memory.
        """
        column_count, knot_count = knots.shape
        table = self.graph.add_constant(knots.astype(float).ravel())
        starts = knot_count * np.arange(column_count)
        indices = self.graph.add_constant(starts)
        for step in 2 ** np.arange(knot_count.bit_length())[::-1]:
            candidates = (indices + step).apply("Min", starts + knot_count - 1)
            indices = (
                candidates.look_up(table).apply("LessOrEqual", self).where(candidates, indices)
            )
        return indices

    def interpolate(self, knots: Array, knot_values: Array) -> Tensor:
        """Apply `np.interp` to each column. `knots` and `knot_values`: (columns, knots)."""
        knots, knot_values = knots.astype(float), knot_values.astype(float)
        widths = np.diff(knots, append=np.inf)
        slopes = np.diff(knot_values, append=0) / np.where(widths > 0, widths, np.inf)
        X = self.clip(knots[:, 0], knots[:, -1])
        indices = X.find_last_knots(knots)
        offsets = X - indices.look_up(knots.ravel())
        return indices.look_up(knot_values.ravel()) + indices.look_up(slopes.ravel()) * offsets


class GraphOutput(NamedTuple):
    """An output tensor, and the columns of `predict` that it holds."""

    tensor: Tensor
    columns: str | list[str]  # A string for shape (N,), and a list for (N, columns).


class Graph:
    """The inputs, constants and nodes of a graph under construction."""

    def __init__(self) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._names = (f"/tensor/{index}" for index in count())

    def add_input(self, name: str, dtype: type, description: str) -> Tensor:
        """Add an input of shape (N, 1). `object` is the dtype of strings."""
        self.inputs.append(_describe(name, dtype, [_BATCH_AXIS, 1], description))
        return Tensor(self, name)

    def add_constant(self, value: Any) -> Tensor:
        """Add a constant. A Python float becomes a double, and an int an int64."""
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return Tensor(self, self.constants[-1].name)

    def add_node(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        """Add an operator with one result."""
        tensors = [x if isinstance(x, Tensor) else self.add_constant(x) for x in operands]
        names = [tensor.name for tensor in tensors]
        self._nodes.append(helper.make_node(operator, names, [next(self._names)], **attributes))
        return Tensor(self, self._nodes[-1].output[0])

    def stack_columns(self, blocks: Sequence[Tensor]) -> Tensor:
        return self.add_node("Concat", *blocks, axis=1)

    def map_rows(self, function: Callable[..., Tensor], matrices: dict[Tensor, type]) -> Tensor:
        """Stack the double vectors that `function` returns for each row of the `matrices`.

        This is a loop, so its memory does not grow with the rows. The values are the dtypes.
        """
        outer_nodes, self._nodes = self._nodes, []
        rows = [_describe(next(self._names), dtype, [None]) for dtype in matrices.values()]
        result = function(*(Tensor(self, row.name) for row in rows))
        body = helper.make_graph(self._nodes, "row", rows, [_describe(result.name, float, [None])])
        self._nodes = outer_nodes
        return self.add_node("Scan", *matrices, body=body, num_scan_inputs=len(rows))

    def build(self, outputs: dict[str, GraphOutput], dtypes: dict[str, Any]) -> onnx.ModelProto:
        """Return the model. `dtypes` has the dtype of each column of `predict`."""
        nodes, infos = list(self._nodes), []
        for name, (tensor, columns) in outputs.items():
            names, shape = (
                ([columns], []) if isinstance(columns, str) else (columns, [len(columns)])
            )
            nodes.append(helper.make_node("Identity", [tensor.name], [name]))
            infos.append(_describe(name, dtypes[names[0]], [_BATCH_AXIS, *shape], ", ".join(names)))
        graph = helper.make_graph(nodes, "svm", self.inputs, infos, self.constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def _describe(
    name: str, dtype: Any, shape: list[Any], description: str = ""
) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape, description)
