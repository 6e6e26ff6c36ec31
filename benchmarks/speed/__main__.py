"""Prints the tables of docs/performance.md. It needs Linux, wrk and an idle machine."""

import argparse
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from benchmarks.speed import fitting, interfaces, scoring, serving
from benchmarks.speed.baseline import keep_freed_memory
from benchmarks.speed.subjects import prepare

PARTS = {
    "rival": serving.against_the_rival,
    "kserve": serving.against_kserve,
    "features": serving.against_ourselves,
    "overload": serving.under_overload,
    "scoring": scoring.run,
    "fitting": fitting.run,
    "interfaces": interfaces.run,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument(
    "--cache", type=Path, default=Path("build/speed"), help="for releases and KServe"
)
asked = parser.parse_args()
store = prepare(asked.cache)
keep_freed_memory()
torch.set_num_threads(1)
threadpool_limits(1, "blas")
for part in asked.parts:
    PARTS[part](store)
