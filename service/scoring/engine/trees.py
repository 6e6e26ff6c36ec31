"""Scoring an ONNX tree ensemble by QuickScorer (Lucchese and others, 2015).

A tree keeps a bit for each leaf. Every test that a row fails clears the leaves to its left, and the
lowest bit that remains is the row's leaf. With no branch to predict, many rows go at once.
"""

from collections.abc import Sequence

import numpy as np

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.runtime import Array, Stage, load_stage

_LEAVES = 32  # as many as a word has bits
_ROWS = 128  # that are scored together
_LANES = 16  # of the widest vector
_DE_BRUIJN = 0x077CB531  # times a single bit, its top five bits differ for each bit


def load_trees(content: bytes) -> Stage:
    """From `[set, alternative, column]` to scores. Nodes must be listed depth first, left first."""
    import onnx  # slow to import, and only a release with trees needs it

    (node,) = onnx.load_from_string(content).graph.node
    found = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    is_leaf = np.array(found["nodes_modes"]) == b"LEAF"
    tree, number, right = (
        np.array(found[f"nodes_{key}ids"]) for key in ("tree", "node", "falsenode")
    )
    if np.bincount(tree[is_leaf]).max() > _LEAVES:
        graph = load_stage(content, "onnx")
        return lambda rows: [graph(rows.reshape(-1, rows.shape[2]))[0].reshape(rows.shape[:2])]

    root = np.arange(len(tree)) - number
    leaves_before = np.cumsum(is_leaf) - is_leaf
    first_bit = 1 << (leaves_before - leaves_before[root])
    left_leaves = first_bit[root + right] - first_bit
    values = np.zeros((tree[-1] + 1, _LEAVES), np.float32)
    values[tree[is_leaf], first_bit[is_leaf] * _DE_BRUIJN >> 27 & 31] = found["target_weights"]
    used, columns = np.unique_inverse(np.array(found["nodes_featureids"])[~is_leaf])
    tables = (
        used,
        columns.astype(np.uint32),
        np.array(found["nodes_values"], np.float32)[~is_leaf],
        (~left_leaves[~is_leaf]).astype(np.uint32),
        np.cumsum(np.bincount(tree, ~is_leaf)).astype(np.uint32),
        values,
    )

    def score(rows: Array) -> Sequence[Array]:
        return [_score(rows.reshape(-1, rows.shape[2]), *tables).reshape(rows.shape[:2])]

    return score


@kernel
def _score(
    rows: Array,
    used: Array,
    columns: Array,
    limits: Array,
    masks: Array,
    ends: Array,
    values: Array,
) -> Array:
    scores = np.zeros(len(rows))
    block = np.zeros((len(used), _ROWS), np.float32)
    bits = np.empty(_ROWS, np.uint32)
    for start in range(0, len(rows), _ROWS):
        count = min(_ROWS, len(rows) - start)
        # LLVM would unroll a loop of constant length, and then fail to vectorise it.
        width = (count + _LANES - 1) // _LANES * _LANES
        for row in range(count):
            for at in range(len(used)):
                block[at, row] = rows[start + row, used[at]]
        first, totals = np.uint32(0), scores[start : start + count]
        for tree, end in enumerate(ends):
            bits[:width] = 0xFFFFFFFF
            for node in range(first, end):
                column, limit, mask = columns[node], limits[node], masks[node]
                for row in range(width):
                    bits[row] &= mask if block[column, row] > limit else np.uint32(0xFFFFFFFF)
            for row in range(count):
                lowest = bits[row] & -bits[row]
                totals[row] += values[tree, np.uint32(lowest * _DE_BRUIJN) >> 27]
            first = end
    return scores
