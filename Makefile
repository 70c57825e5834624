# Each target first installs what it needs into .venv. To pick the interpreter: make test PYTHON=python3.12
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CORE := $(VENV)/.core
EVERYTHING := $(VENV)/.installed
RECIPE := pyproject.toml setup.py .ci/install.py
# Each worker holds the models, and may start a server that does too.
PYTEST := $(BIN)/python -m pytest --numprocesses logical --maxprocesses 4 --dist worksteal

.PHONY: demo test test-fast lint install install-core

demo: $(CORE)
	$(BIN)/segbanana demo

test: $(EVERYTHING)
	$(PYTEST) $(ARGS)

# Merely collecting the server's tests imports MONAI, which takes seconds.
test-fast: $(EVERYTHING)
	$(PYTEST) -m "not slow" --ignore tests/server $(ARGS)

lint: $(EVERYTHING)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(EVERYTHING)

install-core: $(CORE)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(CORE): $(RECIPE) | $(BIN)/pip
	$(BIN)/python .ci/install.py
	touch $@

$(EVERYTHING): $(RECIPE) | $(BIN)/pip
	$(BIN)/python .ci/install.py --tests
	touch $@ $(CORE)
