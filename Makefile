PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/installed
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/conda/bin:$(PATH)

.PHONY: demo test lint

demo: $(VENV)
	@$(BIN)/pillion demo

test: $(VENV)
	$(BIN)/pytest -n 2 -m "not long" --ignore tests/cluster --ignore tests/apiserver

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
