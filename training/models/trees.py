"""LightGBM's trees as one operation of a torch graph, which exports as ONNX's own."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from lightgbm import Booster
from torch import Tensor


class Forest:
    """The mean of some boosters, all of whose splits are `column <= threshold`."""

    def __init__(self, boosters: list[Booster]) -> None:
        self.boosters = boosters
        self.attributes: dict[str, list[Any]] = defaultdict(list)
        self.visits = 0.0  # the nodes that a row meets, on average
        trees = [tree for booster in boosters for tree in booster.dump_model()["tree_info"]]
        for number, tree in enumerate(trees):
            self._add(number, tree["tree_structure"])

    def __call__(self, rows: Tensor) -> Tensor:
        """`[row, column]` to `[row, 1]`."""
        return _Apply.apply(rows, self)

    def _add(self, tree: int, root: dict[str, Any]) -> None:
        nodes = [root]
        for number, node in enumerate(nodes):  # breadth first: the list grows as it is read
            leaf = "leaf_value" in node
            threshold = np.float32(node.get("threshold", 0))
            if float(threshold) > node.get("threshold", 0):  # rounding up would move a split
                threshold = np.nextafter(threshold, np.float32(-np.inf))
            self._append(
                nodes_treeids_i=tree,
                nodes_nodeids_i=number,
                nodes_modes_s="LEAF" if leaf else "BRANCH_LEQ",
                nodes_featureids_i=node.get("split_feature", 0),
                nodes_values_f=float(threshold),
                nodes_truenodeids_i=0 if leaf else len(nodes),
                nodes_falsenodeids_i=0 if leaf else len(nodes) + 1,
            )
            if leaf:
                self._append(
                    target_treeids_i=tree,
                    target_nodeids_i=number,
                    target_ids_i=0,
                    target_weights_f=node["leaf_value"] / len(self.boosters),
                )
            else:
                nodes += [node["left_child"], node["right_child"]]
                self.visits += node["internal_count"] / root["internal_count"]

    def _append(self, **values: Any) -> None:
        for name, value in values.items():
            self.attributes[name].append(value)


class _Apply(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, forest: Forest) -> Tensor:
        scores = [booster.predict(rows.numpy(), num_threads=1) for booster in forest.boosters]
        return torch.from_numpy(np.mean(scores, 0, dtype=np.float64)).float()[:, None]

    @staticmethod
    def symbolic(graph: Any, rows: Any, forest: Forest) -> Any:
        node = graph.op(
            "ai.onnx.ml::TreeEnsembleRegressor", rows, n_targets_i=1, **forest.attributes
        )
        return node.setType(rows.type().with_sizes([None, 1]))
