"""Every model and preset beside LightGBM LambdaRank, on the public datasets.

    python -m benchmarks.accuracy

Each fit is kept in `--cache`, so an interrupted run goes on where it was.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from benchmarks.lambdarank import fit_lambdarank
from benchmarks.tables import print_table
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.store import Store
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.fit.lineup import MEMBERS
from choicerank.training.metrics import Outcomes
from choicerank.training.options import Options
from choicerank.training.pipeline import Built, Run
from choicerank.training.predict import predict
from choicerank.training.report.bootstrap import bootstrap, interval
from choicerank.training.spec import load_spec

SPECS = Path(__file__).parents[1] / "examples" / "datasets"
DATASETS = ("itinerary", "expedia", "hotel_rooms", "apollo_mode", "swissmetro")
SEEDS = (100, 101, 102)  # no setting is developed on these
FOLDS = 5
PEER = "LightGBM"


@dataclass(frozen=True)
class Job:
    dataset: str
    seed: int
    contender: str  # a preset, or the peer
    fold: int = FOLDS - 1  # the last fold is the 80/20 split
    models: tuple[str, ...] | None = None

    @property
    def file(self) -> str:
        return f"{self.dataset}-{self.seed}-{self.contender}-{self.fold}.parquet"


def run_job(job: Job, cache: Path) -> None:
    """Writes a row for each model and test set."""
    preset = "default" if job.contender == PEER else job.contender
    spec = load_spec(SPECS / f"{job.dataset}.toml")
    options = Options(preset=preset, seed=job.seed, models=job.models)
    with tempfile.TemporaryDirectory() as folder:
        run = Run(spec, None, options, Store(folder), lambda *_: None)
        sets, test, _ = run.splitter.cross_validation(FOLDS)[job.fold]
        if job.dataset == "mlba":  # it comes with a test file
            built = run.build(run.fit(np.arange(len(run.choices))), Path(folder))
            found = _divergences(built, Path(str(spec.data.path)).with_name("mlba_test.csv.gz"))
        elif job.contender == PEER:
            data = run.choices.encode(run.choices.fit_schema(sets))
            held = run.splitter.folds(sets, MEMBERS).held_out[-1]
            predicted = fit_lambdarank(data, sets[~held], sets[held], seed=job.seed)(test)
            found = _scores(run, data, test, {PEER: predicted})
        else:
            built = run.build(run.fit(sets), Path(folder))
            predictions = built.predictions(test)
            if preset == "default":
                predictions["default"] = predictions[built.lineup.default]
                print(f"{job.file}: the default is {built.lineup.default}", file=sys.stderr)
            found = _scores(run, built.data, test, predictions)
    found["model"] += " (published)" * (preset == "published")
    found.assign(dataset=job.dataset, seed=job.seed, fold=job.fold).to_parquet(cache / job.file)


def _scores(run: Run, data: ChoiceSets, test: Array, predictions: dict[str, Array]) -> pd.DataFrame:
    cluster = test if run.choices.groups is None else run.choices.groups[test]
    outcomes = Outcomes.of(data, test)
    return pd.concat(
        pd.DataFrame(vars(outcomes.score(predicted))).assign(model=name, cluster=cluster)
        for name, predicted in predictions.items()
    )


def _divergences(built: Built, file: Path) -> pd.DataFrame:
    truth = pd.read_csv(file, dtype={"indiv": str, "alt": str})
    rows = []
    for name in built.release.manifest.models:
        found = predict(built.release, file, name).astype({"set_id": str, "alternative_id": str})
        both = found.merge(
            truth, left_on=["set_id", "alternative_id"], right_on=["indiv", "alt"], validate="1:1"
        )
        terms = both.true_prob * np.log(both.true_prob.clip(1e-300) / both.probability)
        rows.append({"model": name, "kl": terms.sum() / truth.indiv.nunique()})
        if name == built.lineup.default and not built.lineup.problem.published:
            rows.append(rows[-1] | {"model": "default"})
    return pd.DataFrame(rows)


def report(results: pd.DataFrame) -> None:
    held_out = results[(results.fold == FOLDS - 1) & (results.dataset != "mlba")]
    models = list(dict.fromkeys(held_out.model))
    for metric, title in (("nll", "NLL"), ("mrr", "MRR")):
        means = held_out.pivot_table(metric, "model", "dataset").reindex(models)
        means = means[[name for name in DATASETS if name in means]]
        rows = [[name, *(f"{value:.3f}" for value in row)] for name, row in means.iterrows()]
        print_table([title, *means.columns], rows)

    rows, gains = [], []
    for name in means.columns:
        rows_of = dict(list(held_out[held_out.dataset == name].groupby("model")))
        first = rows_of["default"]
        values = {
            (m, metric): rows_of[m][metric].to_numpy()
            for m in ("default", PEER, "mnl")
            for metric in ("nll", "mrr")
        }
        drawn = bootstrap(
            {str(key): each for key, each in values.items()},
            first.weight.to_numpy(),
            first.cluster.to_numpy(),
            seed=0,
        )
        mean = {key: drawn[str(key)] for key in values}
        gains.append(100 * (mean["default", "nll"] / mean[PEER, "nll"] - 1))
        rows.append(
            [
                name,
                _with_interval(gains[-1], "+.1f", "%"),
                _with_interval(mean["default", "mrr"] - mean[PEER, "mrr"], "+.3f"),
                _with_interval(
                    100 * (mean["default", "nll"] / mean["mnl", "nll"] - 1), "+.1f", "%"
                ),
            ]
        )
    rows.append(["mean", _with_interval(np.mean(gains, 0), "+.1f", "%"), "", ""])
    print_table(
        ["default model", "NLL against LightGBM", "MRR against LightGBM", "NLL against MNL"], rows
    )

    folded = results[results.dataset == "itinerary"].groupby("model", sort=False)
    rows = [
        [name, *(f"{found[metric].mean():.3f}" for metric in ("nll", "top1", "top5", "mrr"))]
        for name, found in folded
        if found.fold.nunique() == FOLDS
    ]
    print_table(["itinerary, 5-fold", "NLL", "top-1", "top-5", "MRR"], rows)
    if "kl" in results:
        divergences = results.dropna(subset="kl").groupby("model", sort=False).kl.mean()
        print_table(
            ["mlba", "KL from the truth"], [[name, f"{kl:.4f}"] for name, kl in divergences.items()]
        )


def _with_interval(draws: Array, form: str, unit: str = "") -> str:
    value, low, high = interval(draws)
    return f"{value:{form}}{unit} ({low:{form}} to {high:{form}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--datasets", nargs="+", default=[*DATASETS, "mlba"])
    parser.add_argument("--cache", type=Path, default=Path("build/accuracy"))
    parser.add_argument("--workers", type=int, default=-1)
    asked = parser.parse_args()
    jobs = [
        Job(dataset, seed, contender)
        for contender in ("default", PEER, "published")
        for dataset in asked.datasets
        for seed in asked.seeds
        if (dataset, contender) != ("mlba", PEER)
    ]
    if "itinerary" in asked.datasets:
        for seed, fold in ((seed, fold) for seed in asked.seeds for fold in range(FOLDS - 1)):
            jobs += [
                Job("itinerary", seed, "default", fold),
                Job("itinerary", seed, "published", fold, ("mnl", "simpleh")),
            ]
    asked.cache.mkdir(parents=True, exist_ok=True)
    left = [job for job in jobs if not (asked.cache / job.file).exists()]
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        joblib.Parallel(asked.workers, batch_size=1)(
            joblib.delayed(run_job)(job, asked.cache) for job in left
        )
    report(pd.concat(pd.read_parquet(asked.cache / job.file) for job in jobs))


if __name__ == "__main__":
    main()
