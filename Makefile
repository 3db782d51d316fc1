# Each target sets up what it needs, given Python 3.14 or later and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo

.PHONY: help demo test lint benchmark weights clean
.DELETE_ON_ERROR:

help:
	@echo "make demo           train a model, and locate speech in a room, from directions that it has not heard"
	@echo "make test           run the tests"
	@echo "make lint           run ruff, mypy and the check of the layers"
	@echo "make benchmark      time every command against the floor and the peers; XLLIM=PYTHON adds xllim"
	@echo "make weights        learn the scorer and the built-in models again, from HEADS=FOLDER SPEECH=FOLDER"

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/has-%: $(VENV)/has-base
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

demo: $(VENV)/has-base
	@rm -rf $(DEMO)
	$(BIN)/binloc render kemar --every 15 -o $(DEMO)/takes
	$(BIN)/binloc extract $(DEMO)/takes -o $(DEMO)/features
	$(BIN)/binloc train $(DEMO)/features --labels $(DEMO)/takes/labels.csv -o $(DEMO)/head.h5
	$(BIN)/binloc render kemar data/speech.flac --every 45 --offset 20 --avoid $(DEMO)/takes/labels.csv \
		--duration 2 --snr 20 --room 0.3 --distance 1 -o $(DEMO)/speech
	$(BIN)/binloc locate $(DEMO)/speech -m $(DEMO)/head.h5
	$(BIN)/binloc evaluate $(DEMO)/speech -m $(DEMO)/head.h5 --labels $(DEMO)/speech/labels.csv

test: $(VENV)/has-dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: $(VENV)/has-benchmark
	$(BIN)/python scripts/benchmark $(if $(XLLIM),--xllim '$(XLLIM)')

weights: $(VENV)/has-learn
	$(BIN)/python scripts/weights/make.py '$(HEADS)' '$(SPEECH)' binloc/data

clean:
	rm -rf build $(VENV)
