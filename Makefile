PYTHON ?= python3
BIN := .venv/bin
# Many small LPs gain nothing from threaded linear algebra, and the tests run on all cores.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test lint docs benchmark

demo: .venv/examples.installed
	$(BIN)/python examples/pensions.py --output output

test: .venv/test.installed
	$(ONE_THREAD) $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/docs.installed
	$(BIN)/mkdocs build --strict

benchmark: .venv/test.installed
	$(BIN)/python benchmarks/speed.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
