PYTHON ?= python3
BIN := .venv/bin
# PyPI's torch for Linux brings gigabytes of CUDA. To avoid them:
#   make test TORCH_INDEX=https://download.pytorch.org/whl/cpu
TORCH_INDEX ?=

.PHONY: setup serve test lint

setup: .venv/.installed

serve: setup
	$(BIN)/choicerank serve --demo

test: setup
	$(BIN)/pytest -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[train,postgres,s3,dev]"
	touch $@
