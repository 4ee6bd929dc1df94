"""A change to an exported graph that leaves its result, and makes onnxruntime faster."""

from typing import Any

import numpy as np

from sifivits.utils.extras import from_extra

LEAST_CHANNELS = 32  # below which changing the layout costs more than it saves
HEIGHT = "height_axis"


def make_convolutions_planar(graph: Any) -> None:
    """Give wide 1-D convolutions a height of 1, since its best CPU kernels are for images."""
    onnx = from_extra("onnx", "onnx")
    make_node, weights = onnx.helper.make_node, {each.name: each for each in graph.initializer}
    nodes, changed = [], set()
    for node in graph.node:
        weight = weights.get(node.input[1]) if node.op_type == "Conv" else None
        if weight is None or min(weight.dims[:2]) < LEAST_CHANNELS or weight.dims[-1] == 1:
            nodes.append(node)
            continue
        changed.add(weight.name)
        given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        (left, right), [name] = given["pads"], node.output
        shape = {key: [1, *given[key]] for key in ("strides", "dilations")}
        inputs = [f"{name}_in", *node.input[1:]]
        nodes += [
            make_node("Unsqueeze", [node.input[0], HEIGHT], inputs[:1]),
            make_node("Conv", inputs, [f"{name}_out"], pads=[0, left, 0, right], **shape),
            make_node("Squeeze", [f"{name}_out", HEIGHT], [name]),
        ]
    for name in changed:
        weights[name].dims.insert(2, 1)
    if changed:
        graph.initializer.append(onnx.numpy_helper.from_array(np.array([2], np.int64), HEIGHT))
    shapes = [each for each in graph.value_info if each.name not in changed]
    for field, items in [(graph.node, nodes), (graph.value_info, shapes)]:
        del field[:]
        field.extend(items)
