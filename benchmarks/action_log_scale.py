"""Time and peak memory on a simulated log the size of the RecSys Challenge 2019's.

python -m benchmarks.action_log_scale prepare FOLDER    the full log, and a tenth of it
python -m benchmarks.action_log_scale train FOLDER      then an epoch of pcmc on a million sets
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import typer
from pyarrow import parquet

from choicerank.training.simulate.files import SPEC_FILE, write_blocks
from choicerank.training.sources.trivago.prepare import TABLE_FILE
from choicerank.training.spec import load_spec

app = typer.Typer(help=__doc__)

_EPOCH = (
    "import sys, choicerank; spec, data, store = sys.argv[1:]; "
    "print(choicerank.train(spec, data=data, store=store, models=['pcmc'], max_epochs=1).metrics)"
)


class Cost(NamedTuple):
    wall: float
    cpu: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.wall:.0f} s ({self.cpu:.0f} s of CPU), peak {self.gigabytes:.2f} GB"


def measure(*arguments: object) -> Cost:
    """Of a Python process of its own, from start to exit."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - started, cpu, usage.ru_maxrss * 1024 / 1e9)


@app.command()
def prepare(folder: Path, actions: int = 20_000_000, users: int = 950_000) -> None:
    costs = {}
    for name, part in ("tenth", 10), ("full", 1):
        raw = folder / name
        if not (raw / "log.csv").exists():
            size = "--actions", actions // part, "--users", users // part
            measure("-m", "choicerank", "simulate", "trivago", *size, "--output", raw)
        files = raw / "log.csv", "--metadata", raw / "item_metadata.csv"
        output = "--output", raw / "prepared", "--overwrite"
        costs[name] = measure("-m", "choicerank", "prepare", "trivago", *files, *output)
        print(f"{name}: {costs[name]}", flush=True)
    tenth, full = costs.values()
    print(f"full / tenth: {full.wall / tenth.wall:.1f} by clock, {full.cpu / tenth.cpu:.1f} by CPU")


@app.command()
def train(folder: Path, sets: int = 1_120_000, test_sets: int = 20_000) -> None:
    """A tenth of `sets` validates, which by default leaves just over a million for the epoch."""
    prepared = folder / "full" / "prepared"
    test_from = load_spec(prepared / SPEC_FILE).data.test_from
    wanted = {True: sets, False: test_sets}

    def first_sets() -> Iterator[pa.Table]:
        file = parquet.ParquetFile(prepared / TABLE_FILE)
        for block in map(file.read_row_group, range(file.num_row_groups)):
            for training in wanted:
                if wanted[training] > 0:
                    part = block.filter(pc.equal(pc.less(block["timestamp"], test_from), training))
                    wanted[training] -= pc.sum(part["clicked"]).as_py() or 0
                    yield part

    write_blocks(first_sets(), folder / "sets.parquet")
    print(
        f"{sets - wanted[True]:,} sets to fit, {test_sets - wanted[False]:,} to test",
        flush=True,
    )
    print(measure("-c", _EPOCH, prepared / SPEC_FILE, folder / "sets.parquet", folder / "store"))


if __name__ == "__main__":
    app()
