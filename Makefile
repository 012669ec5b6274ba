PROFILE ?= quick
PYTHON ?= python3
NOTEBOOKS ?=
COLAB_PYTHON ?= python3.13
PAPERSPACE_PYTHON ?= python3.11
BIN := .venv/bin
# Notebook kernels must be the environment's own Python.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: results tables verify lab check test lint unit notebooks publish measure-reference default-weights benchmarks gpu-check colab lock

results: .venv/.installed
	$(BIN)/normprobe reproduce --profile $(PROFILE)

# Every notebook, the slowest first.
REPLAYED := 06 07 01 04 05 09 00 02 03 08 11 10 12

# Their tables again, which must come out exactly. Needs no corpus and no cache.
tables: .venv/.installed
	rm -rf figures/replay
	$(BIN)/normprobe reproduce $(REPLAYED) --profile cpu --replay --out figures/replay
	$(BIN)/normprobe verify figures/replay --exact --notebooks $(REPLAYED)

# Measures them again, into a folder of its own. Notebook 11 runs only if named, since it needs other people's linkers.
RERUN := $(or $(NOTEBOOKS),$(filter-out 11,$(REPLAYED)))
verify: .venv/.installed
	$(BIN)/normprobe reproduce $(sort $(RERUN)) --profile cpu --out figures/rerun
	$(BIN)/normprobe verify figures/rerun --notebooks $(RERUN)

lab: .venv/.installed
	$(BIN)/jupyter lab notebooks

.venv/.installed: requirements.lock pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

# For every change: under five minutes.
check: .venv/.installed
	OMP_NUM_THREADS=1 $(MAKE) --jobs=2 --output-sync lint unit PYTEST='-m "not slow"'

test: lint unit tables notebooks

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

unit: .venv/.installed
	$(BIN)/pytest $(PYTEST)

# Every stored output against Run All with no parameter set.
notebooks: .venv/.installed
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	NORMPROBE_PROGRESS=off NORMPROBE_CACHE="$$scratch/cache" NORMPROBE_OUT="$$scratch/cpu" \
		$(BIN)/pytest --nbval --nbval-current-env $(sort $(wildcard notebooks/*.ipynb))

# Draws what is committed again from the committed rows: the tables, the notebooks' stored outputs and the claims.
publish: .venv/.installed
	$(BIN)/normprobe reproduce $(REPLAYED) --profile cpu --replay --out figures/cpu --store
	$(BIN)/normprobe claims > docs/claims.md

# Replaces the committed rows. The whole profile takes over ten core-hours, so name some NOTEBOOKS.
measure-reference: .venv/.installed
	$(BIN)/normprobe reproduce $(sort $(RERUN)) --profile cpu --out figures/cpu

# Fits the weights that the linker ships with, in about five minutes. Its rows then need measuring again.
default-weights: .venv/.installed
	$(BIN)/python -m lib.models.defaults

benchmarks: .venv/.installed
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[benchmarks]'
	for script in tests/benchmarks/*.py; do PYTHONPATH=. $(BIN)/python $$script || exit 1; done

# Needs an NVIDIA GPU. Compares it with the CPU, and times the scorer.
gpu-check: .venv/.installed
	PYTHONPATH=. $(BIN)/python tests/gpu/check.py

# Downloads several GB for each service. All notebooks unless some are named.
colab:
	tests/colab/check.sh colab $(COLAB_PYTHON) $(NOTEBOOKS)
	tests/colab/check.sh paperspace $(PAPERSPACE_PYTHON) $(NOTEBOOKS)

lock:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable '.[dev]'
	{ echo "# Made by 'make lock' on Python 3.11. pip adds the CUDA libraries that its build of torch needs."; \
	  $(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia|cuda|triton)' | sed 's/+cpu$$//'; } > requirements.lock
