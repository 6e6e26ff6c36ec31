"""Fitted models to a release's graphs, each checked through the service's own loader."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from choicerank.service.scoring.engine import torchscript
from choicerank.service.scoring.engine.model import softmax
from choicerank.service.scoring.engine.runtime import Array, has_torchscript
from choicerank.service.scoring.errors import ReleaseError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.manifest import FEATURES_FILE, ModelEntry, Runtime
from choicerank.training.fit.lineup import Lineup
from choicerank.training.fit.problem import Problem
from choicerank.training.models import BLEND
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.features import Features
from choicerank.training.models.pairs import PairModel

CHECKED_SIZES = (1, 2, 3, 25, 50, 200)
TOLERANCE = 1e-5
_SUFFIXES: dict[Runtime, str] = {"onnx": "onnx", "torchscript": "pt"}
_ROWS = ("set", "alternative", None)


class Stage(nn.Module):
    """A function of a module. Each input comes as an example and the names of its free axes."""

    def __init__(
        self,
        owner: nn.Module,
        function: Callable[..., Sequence[Tensor]],
        *inputs: tuple[Tensor, tuple[str | None, ...]],
    ) -> None:
        super().__init__()
        self.owner, self.function = owner, function
        self.example = tuple(example for example, _ in inputs)
        self.axes = {
            f"input{at}": {axis: name for axis, name in enumerate(names) if name}
            for at, (_, names) in enumerate(inputs)
        }
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(*inputs))

    def dump(self, runtime: Runtime) -> bytes:
        if runtime == "torchscript":
            return torchscript.dump(self, self.example)
        file = io.BytesIO()
        # The tracing exporter takes a tenth of the time of its successor.
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self,
                self.example,
                file,  # type: ignore[arg-type]
                dynamo=False,
                input_names=list(self.axes),
                dynamic_axes=self.axes,
            )
        graph = onnx.load_from_string(file.getvalue())
        for node in graph.graph.node:
            node.name = ""
        # The exporter can write the example's sizes here, and the runtime infers better ones.
        for output in graph.graph.output:
            output.type.tensor_type.ClearField("shape")
        return bytes(graph.SerializeToString())


def stages_of(model: ChoiceModel, features: Features) -> dict[str, Stage]:
    rows = [(part, _ROWS) for part in features]
    if not isinstance(model, PairModel):
        return {"network": Stage(model, lambda *x: [model.served(Features(*x))], *rows)}
    _, utility, left, right = model.prepared(features)
    pairs = model.compared(left, right)
    return {
        "network": Stage(model, lambda *x: model.prepared(Features(*x)), *rows),
        "pairs": Stage(
            model,
            lambda *x: [model.compared(*x)],
            (left, (None, None, "set", "block")),
            (right, (None, None, "set", "alternative")),
        ),
        "solver": Stage(
            model,
            lambda *x: [model.exported_solver(*x)],
            (pairs, (None, "set", "alternative", "alternative")),
            (utility, _ROWS[:2]),
        ),
    }


@torch.no_grad()
def export(lineup: Lineup, folder: Path) -> dict[str, ModelEntry]:
    problem, entries = lineup.problem, {}
    example = torch.from_numpy(sample_sets(problem, min(4, problem.shape.longest)))
    shared = Stage(problem.featurizer, problem.featurizer, (example, _ROWS))
    (folder / FEATURES_FILE).write_bytes(shared.dump("onnx"))
    positions = problem.batches.data.positions
    ranks = torch.arange(1, 1 if positions is None else int(positions.max()) + 1)
    for name, fitted in lineup.fitted.items():
        model = fitted.model.requires_grad_(False)
        runtimes = [each for each in model.runtimes if each == "onnx" or has_torchscript()]
        files: dict[Runtime, dict[str, str]] = {runtime: {} for runtime in runtimes}
        for part, stage in stages_of(model, problem.featurizer(example)).items():
            for runtime in runtimes:
                files[runtime][part] = f"{name}.{part}.{_SUFFIXES[runtime]}"
                (folder / files[runtime][part]).write_bytes(stage.dump(runtime))
        entries[name] = ModelEntry(
            stages=files,
            solver=model.solver,
            method=model.method,
            max_alternatives=model.max_alternatives,
            position_pull=tuple(model.pull(ranks).mean(0).tolist()),
            settings={key: asdict(model.settings)[key] for key in model.searched}
            | {"members": model.shape.members},
        )
    if lineup.blend:
        weights = lineup.blend.weights
        pull = np.sum(
            [weights[name] * np.array(entries[name].position_pull) for name in weights], 0
        )
        entries[BLEND] = ModelEntry(members=weights, position_pull=tuple(pull.tolist()))
    return entries


def sample_sets(problem: Problem, size: int, count: int = 2) -> Array:
    """Sets of any size, each of real alternatives drawn at random and one real context."""
    data, random = problem.batches.data, np.random.default_rng(size)
    sets = random.choice(problem.folds.sets, 64)
    rows = data.matrices(sets)[data.grid(sets)[1]]
    matrices = random.choice(rows, (count, size))
    own = len(data.alternative_columns)
    matrices[:, :, own:] = matrices[:, :1, own:]
    return matrices


@torch.no_grad()
def check_exports(lineup: Lineup, folder: Path) -> None:
    """An exporter can freeze its example's size into a graph, so each is run at many sizes."""
    releases = [Release(folder, runtime=runtime) for runtime in _SUFFIXES]
    for size in sorted({*CHECKED_SIZES, min(lineup.problem.shape.longest, max(CHECKED_SIZES))}):
        matrices = sample_sets(lineup.problem, size, 3 if size < 200 else 1)
        features = lineup.problem.featurizer(torch.from_numpy(matrices))
        scores = {
            name: fitted.model.served(features).numpy()
            for name, fitted in lineup.fitted.items()
            if size <= (fitted.model.max_alternatives or size)
        }
        if lineup.blend:
            weights = lineup.blend.weights
            scores[BLEND] = np.sum(
                [weights[name] * scores[name].astype(float) for name in weights], 0
            )
        for name, expected in scores.items():
            for model in (release.model(name) for release in releases):
                found, _ = model.scores(model.features(matrices))
                gap = np.abs(softmax(found) - softmax(expected)).max()
                if not gap <= TOLERANCE:
                    raise ReleaseError(
                        f"the {model.runtime} export of {name} is {gap:.2g} away from the trained "
                        f"model at {size} alternatives, so nothing was published"
                    )
