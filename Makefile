PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
DATA ?= ../shared
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Many tests mostly wait for a broker, so three at a time suit even two cores.
PYTEST_FLAGS ?= --quiet --numprocesses 3 --dist loadfile

.PHONY: demo test test-torch lint benchmarks schemas

demo: $(VENV)/.oddear
	$(BIN)/oddear demo

test: $(VENV)/.test
	$(BIN)/pytest -m "not torch" $(PYTEST_FLAGS)

# On Linux, torch is a 3 GB download.
test-torch: $(VENV)/.torch
	$(BIN)/pytest -m torch $(PYTEST_FLAGS)

lint: $(VENV)/.torch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.torch
	$(BIN)/python -m benchmarks $(DATA)

schemas: $(VENV)/.oddear
	$(BIN)/python -m oddear.pipeline.schemas schemas

$(BIN)/python:
	@command -v $(PYTHON) >/dev/null || { echo "oddear needs $(PYTHON); or set PYTHON=PATH"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.oddear: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.test: $(VENV)/.oddear
	$(INSTALL) ".[test]"
	touch $@

$(VENV)/.torch: $(VENV)/.test
	$(INSTALL) ".[test,test-torch]"
	$(BIN)/python -c "import huggingface_hub as hub; hub.hf_hub_download('FacebookAI/roberta-base', 'tokenizer.json')"
	touch $@
