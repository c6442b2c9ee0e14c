ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

.PHONY: demo test lint check-install check-lowest

demo: .venv/core
	$(BIN)/unshortcut demo

test: .venv/all
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the wheel and the git URL in clean environments, and uses them.
check-install: .venv/core
	$(BIN)/python scripts/check_install.py

# Runs the tests with every dependency at the lower bound that pyproject.toml declares.
check-lowest: .venv/core
	$(BIN)/python scripts/check_install.py --lowest

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install -q -e .
	echo installed > $@

.venv/all: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install -q -e ".[all,dev]"
	echo installed > .venv/core
	echo installed > $@
