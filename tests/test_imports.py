"""What is imported decides how quickly a command starts, and how much memory a worker needs."""

import subprocess
import sys

import pytest

TRAINING = {"torch", "pandas", "pyarrow", "scipy", "lightgbm", "training"}
SERVING = {"numpy", "onnxruntime", "fastapi", "sqlalchemy"}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("command", [[], ["serve"], ["train"]])
def test_help_imports_nothing_heavy(command):
    found = imported_by("-m", "choicerank", *command, "--help")
    assert "typer" in found
    assert not found & (TRAINING | SERVING)


def test_a_server_on_onnx_imports_nothing_of_training():
    start = (
        "from service.api.app import Settings, create_app;"
        "create_app(Settings(demo=True, runtime='onnx'))"
    )
    found = imported_by("-c", start)
    assert "onnxruntime" in found
    assert not found & TRAINING
