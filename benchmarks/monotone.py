"""What a monotone price costs on `itinerary`, and how often a price cut harms an offer without it.

python -m benchmarks.monotone
"""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.accuracy import SEEDS, SPECS
from benchmarks.tables import print_table
from choicerank.service.scoring.release.store import Store
from choicerank.training.metrics import Outcomes, summarise
from choicerank.training.options import Options
from choicerank.training.pipeline import Run
from choicerank.training.report.findings import wrong_signs
from choicerank.training.spec import load_spec

VARIANTS = {"off": SPECS / "itinerary.toml", "on": SPECS.parent / "itinerary.toml"}


def measure(spec: Path, seed: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        run = Run(load_spec(spec), None, Options(seed=seed), Store(folder), lambda *_: None)
        sets, test, _ = run.holdout()
        built = run.build(run.fit(sets), Path(folder))
        outcomes = Outcomes.of(built.data, test)
        found = {
            name: summarise(outcomes.score(predicted))
            | wrong_signs(built.release.model(name), built.data, test)
            for name, predicted in built.predictions(test).items()
        }
    return pd.DataFrame(found).T


def main() -> None:
    off, on = (
        pd.concat(measure(spec, seed) for seed in SEEDS).groupby(level=0, sort=False).mean()
        for spec in VARIANTS.values()
    )
    rows = [
        [name, *(f"{each.nll[name]:.3f}" for each in (off, on))]
        + [f"{each.totalPrice[name]:.1%}" for each in (off, on)]
        for name in off.index
    ]
    print_table(["`monotone`", "NLL, off", "NLL, on", "wrong signs, off", "wrong signs, on"], rows)


if __name__ == "__main__":
    main()
