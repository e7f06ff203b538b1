PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: report lab test lint benchmark notebooks

report: $(READY)  ## Write report/index.html
	$(BIN)/workbench report $(ARGS)

lab: $(READY)  ## Open the notebooks in JupyterLab
	$(BIN)/workbench lab

test: $(READY)  ## Run every test, the notebooks and the manual's examples among them
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: $(READY)  ## Check style, types and the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(READY)  ## Time the workbench against bare SQLite
	$(BIN)/pytest tests/benchmarks $(ARGS)

notebooks: $(READY)  ## Run the notebooks again and save their outputs
	PATH="$(abspath $(BIN)):$$PATH" jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False notebooks/*.ipynb

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
