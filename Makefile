ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
# Many small LPs gain nothing from threaded linear algebra, and the tests run on all cores.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test lint docs benchmark layout

demo: .venv/examples.installed
	$(BIN)/python examples/pensions.py --output output

test: .venv/test.installed
	$(ONE_THREAD) $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/lint.installed layout
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/docs.installed layout
	$(BIN)/mkdocs build --strict

benchmark: .venv/test.installed
	$(BIN)/python -m benchmarks.speed

# mypy and mkdocs read the source without running it, so they need models/ and solvers/ inside the package, as in a wheel.
layout:
	rm -rf build/layout
	mkdir -p build/layout/policybounds
	cd build/layout/policybounds && ln -s ../../../policybounds/* ../../../models ../../../solvers .

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
