import subprocess
import sys

import pytest

HEAVY = {"torch", "pandas", "numpy", "onnxruntime", "fastapi", "sqlalchemy", "training"}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("command", [[], ["serve"], ["train"]])
def test_help_imports_nothing_heavy(command):
    found = imported_by("-m", "choicerank", *command, "--help")
    assert "typer" in found
    assert not found & HEAVY
