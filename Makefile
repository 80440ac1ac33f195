PYTHON ?= python3
VENV ?= .venv
PYTEST = $(VENV)/bin/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

# Every Python that the package claims. Each must be on the path, as python3.11 and so on.
VERSIONS ?= 3.11 3.12 3.13 3.14
TORCH ?= torch==2.13.0

.PHONY: demo test test-torch test-versions test-lowest quick lint docs tutorials

demo: $(VENV)/.installed
	$(VENV)/bin/margent demo

test: $(VENV)/.installed-dev
	$(PYTEST)

test-torch: $(VENV)/.installed-torch
	$(PYTEST) tests/pytorch tests/project -k "torch or deployment or interface or examples_are_accepted"
	$(VENV)/bin/mypy

test-versions: $(VERSIONS:%=test-on-%) test-lowest

test-on-%:
	$(MAKE) test PYTHON=python$* VENV=$(VENV)-$*

test-lowest:
	$(MAKE) test PYTHON=python$(firstword $(VERSIONS)) VENV=$(VENV)-lowest PINS="$$($(PYTHON) .ci/lowest.py)"

quick: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow"

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

docs: $(VENV)/.installed-dev
	$(VENV)/bin/mkdocs build --strict

tutorials: $(VENV)/.installed-torch
	$(VENV)/bin/python benchmarks/tutorials.py

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable '.[dev]' $(PINS)
	touch $@ $(VENV)/.installed

# PyTorch goes first and alone, so that a CPU build which pip is set up to find is the one it takes.
$(VENV)/.installed-torch: $(VENV)/.installed-dev
	$(VENV)/bin/pip install --quiet '$(TORCH)'
	$(VENV)/bin/pip install --quiet pytorch-crf transformers spacy fastapi uvicorn httpx
	touch $@
