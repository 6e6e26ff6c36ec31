import subprocess
import sys

import pytest

HEAVY = {"torch", "pandas", "numpy", "onnxruntime", "fastapi", "sqlalchemy", "choicerank.training"}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("command", [[], ["serve"], ["train"]])
def test_help_imports_nothing_heavy(command):
    found = imported_by("-m", "choicerank", *command, "--help")
    assert "typer" in found
    assert not found & HEAVY


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("experiment report task --events kept.csv --html kept.csv", "must end in .html"),
        ("train kept.csv", "`choicerank init` drafts one"),
        ("serve --cors-origin shop.example", "such as https://shop.example"),
        ("serve --cors-origin https://shop.example/", "such as https://shop.example"),
    ],
)
def test_a_slip_is_named_and_loses_nothing(tmp_path, command, cause):
    (tmp_path / "kept.csv").write_text("a,b")
    line = [sys.executable, "-m", "choicerank", *command.split()]
    assert cause in subprocess.run(line, cwd=tmp_path, capture_output=True, text=True).stderr
    assert (tmp_path / "kept.csv").read_text() == "a,b"
