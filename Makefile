VENV ?= .venv
BIN := $(VENV)/bin
# A finished environment keeps its interpreter, unless PYTHON names another.
PYTHON ?= $(if $(and $(wildcard $(VENV)/.installed),$(realpath $(BIN)/python)),$(BIN)/python,python3)
TORCH_VERSION := 2.13.0
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
ARGS ?=
TEST_JOBS ?= 3

PIP_INSTALL := $(BIN)/python -m pip install
PRINT_INTERPRETER := -c 'import os, sys; print(os.path.realpath(sys._base_executable))'
HAS_TORCH := -c 'from importlib.metadata import version; exit(version("torch").split("+")[0] != "$(TORCH_VERSION)")'

.PHONY: check-python torch setup dev train test test-fast lint clean

setup: $(VENV)/.installed-kernels
dev: $(VENV)/.installed-dev
torch: $(VENV)/.installed-torch

check-python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "hogwild needs Python 3.11 or later, and $(PYTHON) is $$($(PYTHON) --version 2>&1 | grep ^Python || echo missing)."; \
		echo "Name another, as in: make $(or $(MAKECMDGOALS),setup) PYTHON=python3.12"; exit 1; } >&2

# venv leaves the links to an earlier interpreter as they are.
$(VENV)/pyvenv.cfg: check-python
	@python=$$($(PYTHON) $(PRINT_INTERPRETER)); \
	if [ -f $@ ] && [ "$$python" != "$$($(BIN)/python $(PRINT_INTERPRETER) 2>/dev/null)" ]; then \
		rm -f $(BIN)/python $(BIN)/python3 $(BIN)/python3.* $(BIN)/pip $(VENV)/.installed*; \
	fi; \
	[ -f $@ ] && [ -x $(BIN)/pip ] || { echo "Making $(VENV) with $$python"; "$$python" -m venv $(VENV); }

# Without "+cpu", pip would take the CUDA build and 3 GB with it. It looks first where it is configured to.
$(VENV)/.installed-torch: $(VENV)/pyvenv.cfg Makefile
	@$(BIN)/python $(HAS_TORCH) 2>/dev/null || \
	$(PIP_INSTALL) --no-deps torch==$(TORCH_VERSION)+cpu 2>/dev/null || \
	$(PIP_INSTALL) --no-deps torch==$(TORCH_VERSION)+cpu --index-url $(TORCH_INDEX) || { \
		echo "The CPU build of torch $(TORCH_VERSION) for $$($(BIN)/python --version) was not installed."; \
		echo "Set PIP_FIND_LINKS to a folder with its wheel, or TORCH_INDEX to a mirror of $(TORCH_INDEX)."; \
		exit 1; } >&2
	@touch $@

$(VENV)/.installed: $(VENV)/.installed-torch pyproject.toml setup.py
	$(PIP_INSTALL) torch==$(TORCH_VERSION) --editable .
	@touch $@

$(VENV)/.installed-kernels: $(VENV)/.installed
	$(BIN)/python -m hogwild compile
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(PIP_INSTALL) torch==$(TORCH_VERSION) --editable ".[dev]"
	@touch $@

train: setup
	$(BIN)/python scripts/train_nav.py --num-processes 16 $(ARGS)

# Many tests wait for other processes, so even two cores have room for three at once.
# They start hundreds of interpreters, which would each compile the sources if bytecode were not kept.
test: export PYTHONDONTWRITEBYTECODE :=
test: dev
	$(BIN)/python -m pytest --numprocesses $(TEST_JOBS) --dist loadfile --no-loadscope-reorder $(ARGS)

# Without the tests that start processes or train whole runs.
test-fast: export PYTHONDONTWRITEBYTECODE :=
test-fast: dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=envs $(BIN)/lint-imports --no-cache --no-logo

clean:
	rm -rf $(VENV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache
