VENV ?= .venv
BIN := $(VENV)/bin
PYTHON ?= python3

# Each of these commands runs one process per core.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
ON_CPU := $(ONE_THREAD) CUDA_VISIBLE_DEVICES=
WITH_NETWORKS := $(addprefix tests/,test_cuda.py agents/test_awr.py bonuses callbacks diagnosis integration representations rewards search state wrappers)
# The lower bounds in pyproject.toml.
OLDEST := stable-baselines3==2.8.0 sb3-contrib==2.8.0 gymnasium==1.2.3

.PHONY: demo test test-learning test-cuda test-oldest lint docs install-check

demo: $(VENV)/.demo
	$(ONE_THREAD) $(BIN)/sb3-explore demo

test: $(VENV)/.dev
	$(ON_CPU) $(BIN)/pytest -n auto -q -m "not learning"

test-learning: $(VENV)/.dev
	$(ON_CPU) $(BIN)/pytest -n auto -q -m learning

test-cuda: $(VENV)/.dev
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch finds no GPU'"
	$(ONE_THREAD) $(BIN)/pytest -n auto -q $(WITH_NETWORKS)

test-oldest: $(VENV)/.oldest
	$(ON_CPU) PYTHONPATH=$(VENV)/oldest $(BIN)/pytest -n auto -q tests/callbacks/test_bonus.py tests/integration/test_replay.py tests/search/test_relay.py tests/search/test_turns.py -m "not learning"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check sb3_explore tests examples benchmarks
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

install-check: $(VENV)/.dev
	$(ONE_THREAD) bash .ci/install-check $(BIN)/python

$(VENV)/.torch: constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt torch
	touch $@

$(VENV)/.demo: $(VENV)/.torch pyproject.toml
	$(BIN)/pip install -q -c constraints.txt -e ".[experiments]"
	touch $@

$(VENV)/.dev: $(VENV)/.torch pyproject.toml
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@

$(VENV)/.oldest: $(VENV)/.dev
	$(BIN)/pip install -q --no-deps --upgrade --target $(VENV)/oldest $(OLDEST)
	touch $@
