PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal

.PHONY: report lab test test-slow invariants lint lint-js gate builds baseline benchmark notebooks

report: $(READY)  ## Write report/index.html
	$(BIN)/workbench report $(ARGS)

lab: $(READY)  ## Open the notebooks in JupyterLab
	$(BIN)/workbench lab $(ARGS)

test: $(READY)  ## Run the tests that take a few seconds or less
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(READY)  ## Run the others: notebooks, the manual's examples, browsers, large replays
	$(PYTEST) -m slow $(ARGS)

invariants: $(READY)  ## Check only v2's rules
	$(BIN)/pytest tests/t3/studies/test_invariants.py

lint: $(READY)  ## Check style, types and the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-js: node_modules  ## The same for the JavaScript that is loaded into Node programs
	npm run --silent lint

node_modules: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
	touch $@

gate: benchmark  ## Hold a fresh run to the budgets and the committed baseline
	$(BIN)/workbench report --out build/gate
	$(BIN)/workbench check build/gate/results.json
	gzip -dc data/baseline.json.gz > build/baseline.json
	$(BIN)/workbench compare build/baseline.json build/gate/results.json
	RESULTS=build/gate/results.json $(BIN)/pytest -q tests/end_to_end/test_figures.py

builds: $(READY)  ## After `gate`: the headline studies count the same in the environment OTHER
	$(OTHER)/bin/workbench report delta-cost snapshot-size retained-memory --out build/other
	$(BIN)/python -m tests.gate.builds build/gate/results.json build/other/results.json

baseline: $(READY)  ## Accept today's costs
	$(BIN)/workbench report --out build/gate
	$(BIN)/python -m tests.gate.baseline build/gate/results.json > build/baseline.json
	gzip -9nc build/baseline.json > data/baseline.json.gz

benchmark: $(READY)  ## Time the workbench against bare SQLite
	$(BIN)/pytest tests/benchmarks --benchmark-max-time 0.3 --benchmark-columns median,iqr $(ARGS)

notebooks: $(READY)  ## Run the notebooks again and save their outputs
	PATH="$(abspath $(BIN)):$$PATH" TQDM_DISABLE=1 jupyter nbconvert --to notebook --execute \
		--inplace --ExecutePreprocessor.record_timing=False \
		--ExecutePreprocessor.store_widget_state=False notebooks/*.ipynb

docs/delta-cost.png: $(READY)  ## Draw the README's chart
	$(BIN)/python -c "from workbench import sweep; \
		sweep('delta-cost', full=True, message_bytes=1000, in_turn=True) \
		.plot('vm_steps').figure.savefig('$@', dpi=120)"

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
