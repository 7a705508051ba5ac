# Every target sets up what it needs in a private virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-kernels test-generic test-bounds test-wheel test-lowest fuzz upstream lint bench

demo: $(VENV)/with-core
	mkdir -p build
	$(BIN)/nearline fit example:wine --target target -o build/wine.nearline
	$(BIN)/nearline predict build/wine.nearline example:wine -o build/wine.csv
	head -n 5 build/wine.csv

# The workers fill the cores, where the idle threads of BLAS would only spin.
test: $(VENV)/with-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

# Every kernel, and the exactness tests, again: without this processor's own instructions, and with every access checked.
# The checked kernels are left unoptimised, which compiles sooner.
EXACTNESS = tests/test_every_kernel.py tests/search/filters/test_bounds.py tests/search/indexes/test_exactness.py \
	-k "(every_kernel or bounds or float64 or threads or limit) and not (0.5 or 1.5 or 100)"
test-kernels: test-generic test-bounds
test-generic: $(VENV)/with-dev
	NUMBA_CPU_NAME=generic $(BIN)/python -m pytest -q $(EXACTNESS)
test-bounds: $(VENV)/with-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_OPT=0 $(BIN)/python -m pytest -q $(EXACTNESS)

# `make test-wheel FROM=git+file://$PWD` installs that in place of a wheel.
test-wheel:
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	$(PYTHON) -m venv "$$folder/env"; \
	$(if $(FROM),,"$$folder/env/bin/pip" wheel --quiet --no-deps --wheel-dir "$$folder" .;) \
	cd "$$folder"; env/bin/pip install --quiet --no-compile $(or $(FROM),nearline-*.whl); \
	env/bin/nearline fit example:wine --target target -o wine.nearline --report wine.html; \
	env/bin/nearline predict wine.nearline example:wine --explain -o wine.csv; \
	grep -q '<img' wine.html; test "$$(wc -l < wine.csv)" -eq 179

test-lowest:
	$(PYTHON) -m venv $(VENV)/lowest
	$(PYTHON) -m tests.lowest > $(VENV)/lowest/pins.txt
	$(VENV)/lowest/bin/pip install --quiet -r $(VENV)/lowest/pins.txt 'pandas<3' --editable '.[dev]'
	$(VENV)/lowest/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal -W ignore::DeprecationWarning

fuzz: $(VENV)/with-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m tests.fuzz.model_files 0 15000
	$(BIN)/python -m tests.fuzz.tables 0 20000

# scikit-learn's and SciPy's own tests, on our classes. Exactly those in tests/upstream/expected_failures.toml must fail.
upstream: $(VENV)/with-dev
	$(BIN)/python -m tests.upstream sklearn
	$(BIN)/python -m tests.upstream scipy

lint: $(VENV)/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.docstrings

# `make bench ONLY=tree` runs the groups whose name contains a word, and `ONLY=--avx2` holds everyone to AVX2.
bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
