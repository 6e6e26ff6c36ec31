"""Small inputs that once took gigabytes or seconds, read by a process that may have neither."""

import gzip
import json
import subprocess
import sys

import pytest
from openpyxl import Workbook

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

CAPPED = """
import resource, sys, time
import duckdb, openpyxl, psutil, pyarrow

from choicerank.service.scoring.errors import ChoiceRankError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.request import RequestReader
from choicerank.training.spec import Dialect
from choicerank.training.tables.files import open_table

def read(path):
    if path.endswith(".json"):
        schema = Schema(alternatives=(Feature(name="a", kind="categorical", levels=("x",)),))
        return len(RequestReader(schema).read(open(path, "rb").read()).ids)
    table = open_table(path, Dialect())
    return len([table.column(name).levels() for name in table.names][0].codes)

pyarrow.set_memory_pool(pyarrow.system_memory_pool())  # the others reserve more than they use
pyarrow.set_cpu_count(1), pyarrow.set_io_thread_count(1)
memory = psutil.Process().memory_info().data + 400_000_000
resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    start = time.process_time()
    try:
        outcome = f"{read(path)} rows"
    except ChoiceRankError as error:
        outcome = str(error)
    print(time.process_time() - start, outcome, flush=True)
"""
ACCENTS = "e" + "\u0301" * 32_000 + "\u0316" * 32_000  # in the order that is slowest to sort
HEADER = ",".join(f"c{at}" for at in range(200)) + "\n" + "1," * 199 + "1\n"


def text(content):
    return lambda path: path.write_text(content, encoding="utf-8")


def packed(start, blank_lines):
    return lambda path: path.write_bytes(gzip.compress(start.encode() + b"\n" * blank_lines))


def workbook(*strays):
    def save(path):
        book = Workbook()
        for row in [["a", "b", "c"], *[[1, 2, 3]] * 5000]:
            book.active.append(row)
        for cell in strays:
            book.active[cell] = "stray"
        book.save(path)

    return save


# How each file is made, what reading it gives, and in how many CPU seconds at most.
CASES = {
    "accents.json": (text(json.dumps({"alternatives": [{"id": 1, "a": ACCENTS}]})), "1 rows", 1),
    "accents.csv": (text(f"a,b\n{ACCENTS},1\n"), "1 rows", 2),
    "blank.csv.gz": (packed(HEADER, 60_000_000), "over 200 times its size", 3),
    "blank_within_packing.csv.gz": (packed(HEADER, 30_000_000), "nearly all blank", 3),
    "narrow.csv.gz": (packed("a,b\n1,2\n", 2_400_000), "1 rows", 5),
    "spaces.csv.gz": (packed(HEADER + " \n" * 10_000_000, 0), "nearly all blank", 3),
    "blank.jsonl.gz": (packed('{"a": 1}\n', 30_000_000), "nearly all blank", 3),
    "blank.svm.gz": (packed("1 qid:1 1:1\n", 30_000_000), "nearly all blank", 3),
    "header.xlsx": (workbook("XFD1"), "5000 rows", 5),
    "body.xlsx": (workbook("XFD7"), "5000 rows", 5),
    "corner.xlsx": (workbook("XFD1048576"), "5000 rows", 5),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (make, *_) in CASES.items():
        make(folder / name)
    command = [sys.executable, "-c", CAPPED, *(str(folder / name) for name in CASES)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return dict(zip(CASES, done.stdout.splitlines(), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_it_is_read_or_refused_cheaply(outcomes, name):
    _, expected, most_seconds = CASES[name]
    seconds, outcome = outcomes[name].split(" ", 1)
    print(name, seconds)
    assert expected in outcome
    assert float(seconds) < most_seconds
