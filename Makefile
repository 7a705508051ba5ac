# Every target sets up what it needs in a private virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/with-core
	mkdir -p build
	$(BIN)/nearline fit example:wine --target target -o build/wine.nearline
	$(BIN)/nearline predict build/wine.nearline example:wine -o build/wine.csv
	head -n 5 build/wine.csv

test: $(VENV)/with-dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY=tree` runs the rows whose name contains a word.
bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
