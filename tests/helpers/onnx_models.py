"""Writes small ONNX face encoders whose output is known."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def _save_graph(graph, path, **save_options):
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **save_options)
    return str(path)


def write_encoder(
    path, shape=("n", 3, 112, 112), element_type=TensorProto.FLOAT, output_shape=(0, -1), gain=1.0, **save_options
):
    """Write a model that returns its flattened input times `gain`, and return `path` as a string."""
    nodes = [
        helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Constant", [], ["shape"], value=numpy_helper.from_array(np.array(output_shape))),
        helper.make_node("Reshape", ["floats", "shape"], ["flat"]),
        helper.make_node("Mul", ["flat", "gain"], ["embedding"]),
    ]
    inputs = [helper.make_tensor_value_info("pixels", element_type, shape)]
    outputs = [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes, "flatten", inputs, outputs, [numpy_helper.from_array(np.float32([gain]), "gain")])
    return _save_graph(graph, path, **save_options)


def write_encoder_with_external_data(path):
    """Write `path`, with its gain in the file `<path>.data`."""
    return write_encoder(path, save_as_external_data=True, location=f"{path.name}.data", size_threshold=0)


def write_pooling_encoder(path, *operations):
    """Write a model that applies `operations`, then averages over a 4 x 4 grid. Return `path` as a string.

    Each operation is (ONNX operator, scalar operand, node name).
    """
    nodes, operands = [], []
    for index, (operator, operand, node_name) in enumerate(operations):
        nodes.append(helper.make_node(operator, [f"x{index}", f"c{index}"], [f"x{index + 1}"], node_name))
        operands.append(numpy_helper.from_array(np.float32(operand), f"c{index}"))
    nodes.append(helper.make_node("AveragePool", [f"x{len(nodes)}"], ["y"], kernel_shape=[28, 28], strides=[28, 28]))
    inputs = [helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, 3, 112, 112])]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
    return _save_graph(helper.make_graph(nodes, "pool", inputs, outputs, operands), path)
