import lightgbm
import numpy as np
import pytest

from choicerank.service.scoring.engine.runtime import load_stage
from choicerank.service.scoring.engine.trees import load_trees
from choicerank.training.export.trees import trees_graph


@pytest.mark.parametrize("leaves", [2, 15, 32, 70])
@pytest.mark.parametrize("size", [1, 31, 32, 100])
def test_trees_score_as_lightgbm_and_onnx_runtime_do(leaves, size):
    random = np.random.default_rng(0)
    rows = random.integers(-9, 9, (3000, 6)).astype(np.float32)
    dataset = lightgbm.Dataset(rows, np.sin(rows[:, :4].prod(1) / 50) + rows[:, 0])
    booster = lightgbm.train({"num_leaves": leaves, "verbose": -1, "num_threads": 1}, dataset, 20)
    graph, _ = trees_graph([booster], 0.5)
    (found,) = load_trees(graph)(rows[None, :size])
    np.testing.assert_allclose(found[0], booster.predict(rows[:size]) / 2, atol=1e-5)
    np.testing.assert_allclose(found[0], load_stage(graph, "onnx")(rows[:size])[0][:, 0], atol=1e-5)
