"""What a monotone price costs on `itinerary`, and how often a price cut harms an offer without it.

python -m benchmarks.monotone
"""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.accuracy import SEEDS, start_run
from benchmarks.tables import print_table
from choicerank.training.metrics import Outcomes, summarise
from choicerank.training.options import Options
from choicerank.training.report.findings import wrong_signs


def measure(seed: int, *, monotone: bool) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        run = start_run("itinerary", Options(seed=seed), folder, monotone=monotone)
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
        pd.concat(measure(seed, monotone=monotone) for seed in SEEDS)
        .groupby(level=0, sort=False)
        .mean()
        for monotone in (False, True)
    )
    rows = [
        [name, *(f"{each.nll[name]:.3f}" for each in (off, on))]
        + [f"{each.totalPrice[name]:.1%}" for each in (off, on)]
        for name in off.index
    ]
    print_table(["`monotone`", "NLL, off", "NLL, on", "wrong signs, off", "wrong signs, on"], rows)


if __name__ == "__main__":
    main()
