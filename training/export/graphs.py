"""Fitted models to a release's graphs, each checked through the service's own loader."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch

from choicerank.service.scoring.engine.model import softmax
from choicerank.service.scoring.engine.runtime import Array, Runtime, has_torchscript
from choicerank.service.scoring.errors import ReleaseError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.manifest import FEATURES_FILE, ModelEntry
from choicerank.training.export.tracing import traced
from choicerank.training.fit.lineup import Lineup
from choicerank.training.fit.problem import Problem
from choicerank.training.models import BLEND
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.layers import Features
from choicerank.training.parallel import side_by_side

CHECKED_SIZES = (1, 2, 3, 25, 50, 200)
TOLERANCE = 1e-5
_SUFFIXES: dict[Runtime, str] = {"onnx": "onnx", "torchscript": "pt"}


@torch.no_grad()
def export(lineup: Lineup, folder: Path) -> dict[str, ModelEntry]:
    problem, entries = lineup.problem, {}
    (folder / FEATURES_FILE).write_bytes(problem.featurizer.transform.dump())
    example = _features(problem, sample_sets(problem, min(7, problem.shape.longest)))
    positions = problem.data.positions
    ranks = torch.arange(1, 1 if positions is None else int(positions.max()) + 1)
    models = {name: each.model.requires_grad_(False) for name, each in lineup.fitted.items()}
    jobs = [
        partial(_write_graphs, name, model, example, folder.resolve())
        for name, model in models.items()
    ]
    for name, files in side_by_side(jobs, lineup.workers):
        model = models[name]
        entries[name] = ModelEntry(
            form=model.form,
            stages=files,
            solver=model.solver,
            method=model.method,
            has_attention=model.form == "network" and model.cells_a_pair() > 0,
            max_alternatives=model.max_alternatives,
            position_pull=tuple(model.pull(ranks).mean(0).tolist()),
            settings={key: asdict(model.settings)[key] for key in model.searched}
            | {"members": model.shape.members},
        )
    if lineup.blend:
        weights = lineup.blend.weights
        pulls = [weights[name] * np.array(entries[name].position_pull) for name in weights]
        entries[BLEND] = ModelEntry(members=weights, position_pull=tuple(np.sum(pulls, 0).tolist()))
    return {name: entries[name] for name in problem.preset.names() if name in entries}


@torch.no_grad()
def _write_graphs(
    name: str, model: ChoiceModel, example: Features, folder: Path
) -> tuple[str, dict[Runtime, dict[str, str]]]:
    files: dict[Runtime, dict[str, str]] = {}
    for runtime in (each for each in model.runtimes if each == "onnx" or has_torchscript()):
        graphs = {
            part: traced(model, each, runtime) for part, each in model.stages(example).items()
        }
        graphs |= {"trees": model.forest.graph} if model.forest else {}
        files[runtime] = {part: f"{name}.{part}.{_SUFFIXES[runtime]}" for part in graphs}
        for part, content in graphs.items():
            (folder / files[runtime][part]).write_bytes(content)
    return name, files


def sample_sets(problem: Problem, size: int, count: int = 2) -> Array:
    """Sets of any size, each of real alternatives drawn at random and one real context."""
    data, random = problem.data, np.random.default_rng(size)
    rows = data.matrix(random.choice(problem.folds.sets, 64))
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
        for name, expected in _trained_scores(lineup, matrices).items():
            of_runtime = {each.model(name).runtime: each.model(name) for each in releases}
            for model in of_runtime.values():
                found, _ = model.scores(model.features(matrices))
                gap = np.abs(softmax(found) - softmax(expected)).max()
                if not gap <= TOLERANCE:
                    raise ReleaseError(
                        f"the {model.runtime} export of {name} is {gap:.2g} away from the trained "
                        f"model at {size} alternatives, so nothing was published"
                    )


def _trained_scores(lineup: Lineup, matrices: Array) -> dict[str, Array]:
    features, size = _features(lineup.problem, matrices), matrices.shape[1]
    scores = {
        name: fitted.model.served(features).numpy()
        for name, fitted in lineup.fitted.items()
        if size <= (fitted.model.max_alternatives or size)
    }
    if lineup.blend:
        weights = lineup.blend.weights
        scores[BLEND] = np.sum([weights[name] * scores[name].astype(float) for name in weights], 0)
    return scores


def _features(problem: Problem, matrices: Array) -> Features:
    return Features(*map(torch.from_numpy, problem.featurizer.transform.of_sets(matrices)))
