"""MRR on real trivago logs, split by time, beside the order as listed and the peer.

python -m benchmarks.action_logs FOLDER_OF_DATASETS
"""

import ast
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import choicerank
from benchmarks.peers import fit_peer
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import Store
from choicerank.training.dataset.choices import load_choices
from choicerank.training.dataset.split import Splitter
from choicerank.training.metrics import Outcomes, summarise
from choicerank.training.presets import PRESETS
from choicerank.training.report.bootstrap import bootstrap, interval
from choicerank.training.simulate.files import SPEC_FILE
from choicerank.training.sources.trivago.prepare import prepare_folder
from choicerank.training.spec import load_spec
from choicerank.training.tables.files import Source


def rio_as_log(path: Path) -> pd.DataFrame:
    """Back in the raw format. `pos_item_id` gives the click away, so it is never read."""
    columns = ["user_id", "session_id", "timestamp", "action_type", "item_id", "impressions"]
    log = pd.read_csv(path, usecols=columns, dtype=str).rename(columns={"item_id": "reference"})
    log["impressions"] = log.impressions.map(
        lambda text: "|".join(ast.literal_eval(text)), "ignore"
    )
    log["step"] = log.groupby(["user_id", "session_id"]).cumcount() + 1
    return log


def compare(log: Source, metadata: Path | None, models: list[str] | None, seed: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        prepare_folder(log, metadata, folder)
        spec = load_spec(folder / SPEC_FILE)
        result = choicerank.train(
            folder / SPEC_FILE, store=folder / "store", models=models, seed=seed
        )
        assert result
        release = Release(Store(folder / "store").folder(spec.task, result.version))
        choices = load_choices(spec)
        assert choices.held_out is not None
        test, earlier = np.flatnonzero(choices.held_out), np.flatnonzero(~choices.held_out)
        data = choices.encode(release.schema)

        def scored(name: str) -> Array:
            score = release.model(name).score_sets
            return np.concatenate([score(data.matrices(test[[at]]))[0] for at in range(len(test))])

        predicted = {name: scored(name) for name in release.model_names()}

    folds = Splitter(len(choices), None, choices.times, seed).folds(
        earlier, PRESETS["default"].members
    )
    winner, peer = fit_peer(data, folds, seed)
    predicted[winner] = peer(test)
    outcomes = Outcomes.of(data, test)
    scores = {"as listed": outcomes.score(*outcomes.baselines()["as listed"])}
    scores |= {name: outcomes.score(values) for name, values in predicted.items()}

    users = np.unique([id_.split("/")[0] for id_ in choices.set_ids[test]], return_inverse=True)[1]
    draws = bootstrap(
        {name: each.mrr for name, each in scores.items()}, np.ones(len(test)), users, seed=seed
    )
    print(f"{len(earlier):,} training and {len(test):,} test clickouts\n")
    print("| model | MRR | over as listed (95% interval) | NLL |\n|---|---|---|---|")
    for name, each in scores.items():
        means = summarise(each)
        gain, low, high = interval(draws[name] - draws["as listed"])
        label = f"{name} (default)" if name == result.default_model else name
        nll = f"{means['nll']:.3f}" if "nll" in means else ""
        print(f"| {label} | {means['mrr']:.3f} | {gain:+.3f} ({low:+.3f} to {high:+.3f}) | {nll} |")


def main(data: Path, only: str = "", models: str = "", seed: int = 200) -> None:
    """Trains every model unless `models` lists some, with commas between."""
    logs: dict[str, tuple[Source, Path | None]] = {
        "rio": (rio_as_log(data / "trivago_rio.csv.gz"), data / "trivago_rio_item_metadata.csv.gz"),
        "scattered": (data / "trivago_log_scattered.csv.gz", None),
    }
    for name in [only] if only else logs:
        print(f"\n{name}: ", end="")
        compare(*logs[name], models.split(",") if models else None, seed)


if __name__ == "__main__":
    typer.run(main)
