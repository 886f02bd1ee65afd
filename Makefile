PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# Linux gets torch with several GB of CUDA libraries unless the CPU build is asked for by name.
NO_GPU := $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1 && echo yes)
TORCH ?= $(shell grep '^torch==' constraints.txt)$(if $(NO_GPU),+cpu)

.PHONY: demo study test lint

demo: .venv/installed
	$(BIN)/d2fab build designs/quickstart.toml

study: .venv/installed
	$(BIN)/python benchmarks/paper.py

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=2 --dist=loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/has-torch: constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "d2fab needs Python 3.11 or later: add PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@$(PIP) '$(TORCH)' || { \
	  echo "pip could not install $(TORCH). For the CPU build, set PIP_EXTRA_INDEX_URL to the CPU index on"; \
	  echo "PyTorch's Get Started page and run this again. To accept the CUDA build (several GB), add TORCH=torch."; \
	  exit 1; }
	touch $@

.venv/installed: .venv/has-torch pyproject.toml
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/has-torch pyproject.toml
	$(PIP) --editable '.[dev]'
	touch $@ .venv/installed
