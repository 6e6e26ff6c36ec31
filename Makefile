PYTHON ?= python3
BIN := .venv/bin
# PyPI's torch for Linux brings gigabytes of CUDA. To avoid them:
#   make test TORCH_INDEX=https://download.pytorch.org/whl/cpu
TORCH_INDEX ?=

.PHONY: setup serve test lint demos

setup: .venv/.installed

serve: setup
	$(BIN)/choicerank serve --demo

test: setup
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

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

# The itinerary demo needs its public data: see docs/data.md.
demos: setup
	rm -rf build/demo
	$(BIN)/choicerank simulate hotel --searches 4000 --alternatives 12 -o build/hotel --overwrite
	$(BIN)/choicerank simulate shop --searches 20000 --alternatives 10 -o build/stays --overwrite
	$(BIN)/choicerank train examples/itinerary.toml --store build/demo
	$(BIN)/choicerank train examples/hotel.toml --store build/demo
	$(BIN)/choicerank train examples/stays.toml --store build/demo --models mnl,pcmc,gbdt,distilled
	rm -r models_store/demo && mv build/demo models_store/demo
