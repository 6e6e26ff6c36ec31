"""Training sets a second, beside a loop over sets with the plain implementation."""

from collections.abc import Callable
from functools import partial

import joblib
import numpy as np
import torch

from benchmarks.speed.baseline import PlainModel
from benchmarks.speed.subjects import DEMO, spec_for, table
from benchmarks.speed.timing import in_turns
from benchmarks.tables import print_table
from choicerank.service.scoring.release.store import Store
from choicerank.training.dataset.choices import load_choices
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.dataset.split import Splitter
from choicerank.training.fit.descent import Descent
from choicerank.training.fit.problem import Problem
from choicerank.training.models import MODELS
from choicerank.training.presets import PRESETS
from choicerank.training.spec import load_spec

SETS = 4096  # enough for the default batch to reach its full size
PLAIN_BATCH, PLAIN_SETS = 16, 256
SIZES = {"3": (3, 3), "25": (25, 25), "1 to 50": (1, 50)}


def run(_: Store) -> None:
    rows, every, cores = [], np.arange(SETS), joblib.cpu_count()
    for label, (least, most) in SIZES.items():
        sizes = np.random.default_rng(0).integers(least, most + 1, SETS)
        choices = load_choices(load_spec(spec_for("fit", DEMO.schema)), table(DEMO.schema, sizes))
        data = choices.encode(choices.fit_schema(every))
        folds = Splitter(SETS, None, None, 0).folds(every, 1)
        problem = Problem(data, folds, PRESETS["default"], seed=0)
        for name in ("pcmc", "hnet"):
            epochs = {"ours": _our_epoch(problem, name), "plain": _plain_epoch(data, name)}
            work = {
                f"{who}, {threads}": partial(_with_threads, threads, epoch)
                for who, epoch in epochs.items()
                for threads in (1, cores)
            }
            found = in_turns(work, rounds=2)
            alone, ours = (1e6 * SETS / found[f"ours, {threads}"] for threads in (1, cores))
            plain = 1e6 * PLAIN_SETS / min(found["plain, 1"], found[f"plain, {cores}"])
            rates = (f"{rate:,.0f}" for rate in (alone, ours, plain))
            rows.append([f"{name}, {label}", *rates, f"{ours / plain:.1f}"])
    header = ["ours, one core", f"ours, {cores} cores", "plain, at its best", "times as fast"]
    print_table(["training, sets a second", *header], rows)


def _with_threads(threads: int, work: Callable[[], object]) -> None:
    torch.set_num_threads(threads)
    work()
    torch.set_num_threads(1)


def _our_epoch(problem: Problem, name: str) -> Callable[[], object]:
    model = MODELS[name](problem.shape, MODELS[name].default_settings(problem.shape))
    descent = Descent(model, problem.batches, np.ones((1, SETS), bool), ridge=1, seed=0)
    return lambda: list(descent.run(descent.steps + descent.steps_an_epoch))


def _plain_epoch(data: ChoiceSets, name: str) -> Callable[[], object]:
    model = PlainModel(data.schema, name)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    sets = [
        (torch.from_numpy(data.matrices(one)[0]), int(data.counts[data.rows(one)].argmax()))
        for one in np.arange(PLAIN_SETS)[:, None]
    ]

    def epoch() -> None:
        for at in range(0, PLAIN_SETS, PLAIN_BATCH):
            optimizer.zero_grad()
            found = [model(matrix)[chosen] for matrix, chosen in sets[at : at + PLAIN_BATCH]]
            (-torch.stack(found).log().mean()).backward()
            optimizer.step()

    return epoch
