PYTHON ?= python3
VENV ?= .venv
# Such as: make report ARGS="--configfile config/smoke.yaml"
ARGS ?=
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: plan report test test-quick lint setup gpu-check

report: setup
	$(VENV)/bin/snakemake --cores 1 results/report.md $(ARGS)

# ARGS replaces the example, with the arguments of `inferlab plan`.
EXAMPLE_PLAN = Qwen/Qwen3-32B-FP8 --prompt-tokens 1000 --output-tokens 200 --rate 15 --ttft 1 --tpot 0.05 \
	--gpu h100_sxm=2.5 --gpu h200_sxm=3.5
plan: setup
	$(VENV)/bin/inferlab plan $(or $(ARGS),$(EXAMPLE_PLAN))

test: setup
	$(VENV)/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

test-quick: setup
	$(VENV)/bin/pytest -n 2 --dist loadfile -m "not slow" $(ARGS)

# It installs nothing: torch comes from the environment that `make setup` made, or else from PYTHON's.
DEVICE ?= cuda
gpu-check:
	@PYTHONPATH="$(abspath workflow)$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) -m inferlab.gpu_check --device $(DEVICE) $(ARGS)

lint: setup
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/snakefmt --check Snakefile workflow/rules
	$(VENV)/bin/snakemake --lint

# The second step compiles the simulator again if its source has changed.
setup: $(VENV)/.installed
	@$(VENV)/bin/python hatch_build.py

$(VENV)/.installed: envs/requirements.txt envs/requirements-dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "inferlab needs Python 3.11 or newer: set PYTHON.")'
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -r envs/requirements.txt -r envs/requirements-dev.txt
	$(VENV)/bin/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
