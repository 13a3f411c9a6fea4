PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo reduced paper gpu install test test-deployment envs lint format benchmark

install: $(READY)

demo: $(READY)
	$(BIN)/snakemake --cores all --quiet rules host reason
	@echo "Open results/report.html"

# REDUCED_DATA names the folder of real images. TARGET is one data set, or one file under results/.
ONLY := $(if $(findstring /,$(TARGET)),,$(TARGET))
reduced paper: $(READY)
	$(BIN)/snakemake $(filter-out $(ONLY),$(TARGET)) --cores all --quiet rules host reason \
		--configfile config/$@.yaml --config format=1 \
		$(if $(DEVICE),"device=$(DEVICE)") $(if $(ONLY),"only=$(ONLY)") $(if $(REDUCED_DATA),"data=$(REDUCED_DATA)")

# On a machine with a GPU: check it against the CPU, time it, and run the paper preset on it.
gpu: $(READY)
	$(BIN)/python scripts/gpu_speed.py results/gpu
	$(BIN)/pytest tests/test_gpu.py
	$(MAKE) paper DEVICE=cuda

test: $(READY)
	$(BIN)/pytest --numprocesses auto --dist loadfile

# SYSTEMS picks some, as in SYSTEMS="wheel conda".
SYSTEMS ?= wheel conda slurm container
test-deployment: $(READY)
	$(BIN)/pytest $(SYSTEMS:%=tests/deployment/test_%.py) --numprocesses 2 --dist loadfile

envs:
	$(PYTHON) scripts/write_envs.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check workflow
	$(BIN)/snakemake --lint

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt workflow

benchmark: $(READY)
	$(BIN)/python scripts/benchmark.py

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("Python 3.11 to 3.13 is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
