# Every target but gpu-check sets up what it needs in .venv.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml runtime/zimt_runtime/extension.py $(wildcard templates/*.[ch] templates/cuda/*.[ch] runtime/zimt_runtime/*.[ch])

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-cpu test-c test-cuda gpu-check lint bench clean

demo: $(VENV)/installed-core
	$(BIN)/zimt demo

test: test-cpu test-c test-cuda

test-cpu test-c test-cuda: test-%: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --dist worksteal --target $* $(ARGS)

# It installs nothing, so that it needs no network: PYTHON must have zimt with its gpu-check extra.
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build dist runtime/zimt_runtime/*.so

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# The install is editable, so only the C sources and the dependency lists make it stale.
$(VENV)/installed-%: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.$(if $(filter-out core,$*),[$*])'
	touch $@
