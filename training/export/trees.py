"""LightGBM's trees as ONNX's own operator."""

from collections import defaultdict
from typing import Any, cast

import numpy as np
from lightgbm import Booster
from onnx import TensorProto, helper

Attributes = dict[str, list[Any]]


def trees_graph(boosters: list[Booster], weight: float) -> tuple[bytes, int]:
    """The boosters' sum times the weight, and its number of splits: all `column <= threshold`."""
    attributes: Attributes = defaultdict(list)
    trees = [tree for booster in boosters for tree in booster.dump_model()["tree_info"]]
    for number, tree in enumerate(trees):
        _add_tree(attributes, number, tree["tree_structure"])
    attributes["target_weights"] = [each * weight for each in attributes["target_weights"]]
    attributes["nodes_values"] = _rounded_down(np.array(attributes["nodes_values"])).tolist()
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["input0"],
        ["scores"],
        domain="ai.onnx.ml",
        n_targets=1,
        **cast(dict[str, Any], attributes),
    )
    rows = helper.make_tensor_value_info(
        "input0", TensorProto.FLOAT, [None, boosters[0].num_feature()]
    )
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, [None, 1])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph([node], "trees", [rows], [scores])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    return model.SerializeToString(), attributes["nodes_modes"].count("BRANCH_LEQ")


def _add_tree(attributes: Attributes, tree: int, root: dict[str, Any]) -> None:
    """Depth first and left first, which is the order that the server reads."""
    first, pending = len(attributes["nodes_nodeids"]), [(root, -1)]
    while pending:
        node, right_child_of = pending.pop()
        number, is_leaf = len(attributes["nodes_nodeids"]) - first, "leaf_value" in node
        if right_child_of >= 0:
            attributes["nodes_falsenodeids"][first + right_child_of] = number
        values = {
            "nodes_treeids": tree,
            "nodes_nodeids": number,
            "nodes_modes": "LEAF" if is_leaf else "BRANCH_LEQ",
            "nodes_featureids": node.get("split_feature", 0),
            "nodes_values": node.get("threshold", 0.0),
            "nodes_truenodeids": 0 if is_leaf else number + 1,
            "nodes_falsenodeids": 0,
        }
        if is_leaf:
            values |= {"target_treeids": tree, "target_nodeids": number, "target_ids": 0}
            values["target_weights"] = float(node["leaf_value"])
        else:
            pending += (node["right_child"], number), (node["left_child"], -1)
        for name, value in values.items():
            attributes[name].append(value)


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """To float32: rounding one up would move its split."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
