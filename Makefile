PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ARGS ?=
TEST_JOBS ?= 3

.PHONY: setup train test lint clean

setup: $(VENV)/.installed

# torch goes in first, at the tested version, so that pip takes a CPU build wherever it can find one.
$(VENV)/.installed: pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

train: setup
	$(BIN)/python scripts/train_nav.py --num-processes 16 $(ARGS)

# Many tests wait for other processes, so even two cores have room for three at once.
# They start hundreds of interpreters, which would each compile the sources if bytecode were not kept.
test: export PYTHONDONTWRITEBYTECODE :=
test: setup
	$(BIN)/python -m pytest --numprocesses $(TEST_JOBS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=envs $(BIN)/lint-imports --no-cache --no-logo

clean:
	rm -rf $(VENV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache
