# Each target creates .venv first if it is missing. To pick the interpreter: make test PYTHON=python3.12
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: demo test lint install

demo: $(INSTALLED)
	$(BIN)/segbanana demo

test: $(INSTALLED)
	$(BIN)/python -m pytest $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

# The pip that Python 3.11 brings is too slow to resolve the server extra.
# MONAI Label does not install on Python 3.13 or later; there, the server's tests skip.
$(INSTALLED): pyproject.toml setup.py
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install "pip>=25.1"
	$(BIN)/python -m pip install -e ".[$$($(BIN)/python -c 'import sys; print("dev,cluster,server" if sys.version_info < (3, 13) else "dev,cluster")')]"
	touch $@
