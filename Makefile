# Every target sets up what it needs in a private virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-kernels upstream lint bench

demo: $(VENV)/with-core
	mkdir -p build
	$(BIN)/nearline fit example:wine --target target -o build/wine.nearline
	$(BIN)/nearline predict build/wine.nearline example:wine -o build/wine.csv
	head -n 5 build/wine.csv

test: $(VENV)/with-dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

# The exactness tests again: without this processor's own instructions, and with every access checked.
EXACTNESS = tests/search/test_bounds.py tests/search/test_exactness.py \
	-k "(bounds or float64 or threads or limit) and not (0.5 or 1.5 or 100)"
test-kernels: $(VENV)/with-dev
	NUMBA_CPU_NAME=generic $(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(EXACTNESS)
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(EXACTNESS)

# scikit-learn's and SciPy's own tests, on our classes. docs/differences.md accounts for the failures.
upstream: $(VENV)/with-dev
	-$(BIN)/python -m pytest -q -c /dev/null -p no:cacheprovider -p tests.upstream.swap -n auto --tb=line \
		--pyargs sklearn.neighbors.tests.test_neighbors
	-$(BIN)/python -m pytest -q -c /dev/null -p no:cacheprovider -p tests.upstream.swap -n auto --tb=line \
		--pyargs scipy.spatial.tests.test_kdtree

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
