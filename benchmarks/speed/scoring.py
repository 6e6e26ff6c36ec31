"""Scoring alone, on one thread: beside the papers' forms in plain PyTorch, and by set size."""

from functools import partial
from pathlib import Path

import matplotlib.figure
import numpy as np
import torch

from benchmarks.speed.baseline import PlainModel
from benchmarks.speed.subjects import DEMO, requests
from benchmarks.speed.timing import in_turns
from benchmarks.tables import print_table
from choicerank.service.scoring.engine.model import Model
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import Store
from choicerank.service.scoring.requests.request import RequestReader

SIZES = (50, 200)
PLOTTED_SIZES = (2, 5, 10, 25, 50, 100, 200, 500, 1000, 2000)


@torch.inference_mode()
def run(store: Store) -> None:
    onnx, script = (Release(store.folder("large", 1), runtime=r) for r in ("onnx", "torchscript"))
    models = {
        "pcmc": onnx.model("pcmc"),
        "hnet": onnx.model("hnet"),
        "hnet on TorchScript": script.model("hnet"),
    }
    reader = RequestReader(onnx.schema)
    matrices = {
        size: reader.convert(requests(DEMO.schema, size)[0]).matrix for size in PLOTTED_SIZES
    }
    plain = {name: PlainModel(onnx.schema, name) for name in ("pcmc", "hnet")}
    rows = []
    for size in SIZES:
        tensor = torch.from_numpy(matrices[size])
        found = in_turns(
            {name: partial(model.score, matrices[size]) for name, model in models.items()}
            | {f"plain {name}": partial(model, tensor) for name, model in plain.items()}
        )
        for name, model in models.items():
            ours, theirs = found[name], found[f"plain {model.name}"]
            ratios = f"{theirs / ours:.1f}", f"{ours / found['pcmc']:.2f}"
            rows.append([f"{name}, {size}", f"{ours:,.0f}", f"{theirs:,.0f}", *ratios])
    print_table(["scoring", "ours, µs", "plain, µs", "times as fast", "time over pcmc's"], rows)
    _plot(models, matrices, store.root.parent / "solvers.png")


def _plot(models: dict[str, Model], matrices: dict[int, Array], file: Path) -> None:
    figure = matplotlib.figure.Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, model in models.items():
        runs = [
            [model.score(each)[1:3] for _ in range(3 + 500 // size)]
            for size, each in matrices.items()
        ]
        network, solver = 1000 * np.array([np.median(each, 0) for each in runs]).T
        label = f"{str(model.entry.solver).replace('_', ' ')} ({name})"
        (line,) = axes.loglog(list(matrices), solver, "o-", label=label, markersize=4)
        axes.loglog(list(matrices), network + solver, ":", color=line.get_color())
    axes.set(xlabel="alternatives", ylabel="milliseconds")
    axes.set_title("The solver alone, and (dotted) the whole model")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(file, dpi=100)
    print(f"Wrote {file}\n")
