PYTHON ?= python3
BIN := .venv/bin
export NO_ALBUMENTATIONS_UPDATE := 1

.PHONY: demo quick test pytest test-lowest lint docs bench pictures

# Side by side, since each starts with imports and compiling that use only one core.
demo: .venv/.installed-core
	$(BIN)/augreg preview --out out/demo/preview.png --overwrite & preview=$$!; \
		$(BIN)/augreg demo --out out/demo --overwrite && wait $$preview

quick: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

# The other checks take turns beside pytest, whose workers often wait for a compiler or a child process.
test: .venv/.installed-dev
	$(MAKE) -j 2 pytest lint bounds-native bounds-generic

pytest: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal

# From an empty cache, so that every kernel is compiled with its bounds checks: once for this processor, and
# once for one with narrower vectors and no special instructions.
bounds-%: .venv/.installed-dev
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
		NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$$cache" $(if $(filter generic,$*),NUMBA_CPU_NAME=generic) \
		$(BIN)/pytest -q tests/backends -k "not torch and not cuda and not triton"

# The same tests on the lowest version of every dependency, in an environment of its own. CI does not run it.
test-lowest:
	$(PYTHON) scripts/test_lowest.py $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.installed-docs
	$(BIN)/mkdocs build --strict

bench: .venv/.installed-bench
	$(BIN)/python scripts/benchmark.py $(ARGS)

pictures: .venv/.installed-dev
	$(BIN)/python scripts/step_pictures.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".$(if $(filter-out core,$*),[$*])"
	touch $@
