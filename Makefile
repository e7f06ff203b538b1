PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
READY := $(VENV)/.ready
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal
TOUCH_EVERY_DEPENDENCY := tests/packaging/test_dependencies.py tests/released/test_commands.py \
	tests/released/test_python.py tests/experiment/test_executors.py tests/notebook/test_explorer.py \
	tests/t3/pipeline/transport/test_server.py

.PHONY: report lab test test-slow test-outside test-lowest test-install invariants lint lint-js \
	gate builds baseline listing benchmark notebooks

# What judges or publishes a figure measures it afresh, and leaves the developer's cache alone.
gate builds baseline benchmark notebooks docs/delta-cost.png: export WORKBENCH_NO_CACHE = 1

report: $(INSTALLED)  ## Write report/index.html
	$(BIN)/workbench report $(ARGS)

lab: $(INSTALLED)  ## Open the notebooks in JupyterLab
	$(BIN)/workbench lab $(ARGS)

test: $(READY)  ## Run the tests that take a few seconds or less
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(READY)  ## Run the others: notebooks, the manual's examples, browsers, large replays
	$(PYTEST) -m slow $(ARGS)

test-outside: .tools/outside/.ready  ## Run other projects' tests with and without `record`
	OUTSIDE=$(<D) $(PYTEST) --dist loadgroup tests/outside $(ARGS)

.tools/outside/.ready: $(addprefix tests/outside/,install.sh requirements.txt package-lock.json) | $(READY)
	PATH="$(abspath $(BIN)):$$PATH" tests/outside/install.sh $(@D)
	touch $@

test-lowest: .tools/lowest/.ready  ## Use every dependency at the lowest version that is declared
	LOWEST=1 $(<D)/bin/pytest --numprocesses auto $(TOUCH_EVERY_DEPENDENCY) $(ARGS)

# The tools come second, at their newest, and leave the versions of the first step alone.
.tools/lowest/.ready: pyproject.toml | $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --resolution lowest-direct --editable '.[dask]'
	$(BIN)/uv pip install --quiet --python $(@D) hypothesis pytest pytest-xdist websockets
	touch $@

test-install: $(READY)  ## Install both distributions, from a wheel and from Git, and use them
	INSTALL=1 $(BIN)/pytest tests/packaging $(ARGS)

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
	$(BIN)/python -m tests.end_to_end.builds build/gate/results.json build/other/results.json

baseline: $(READY)  ## Accept today's costs
	$(BIN)/workbench report --out build/gate
	$(BIN)/python -m tests.end_to_end.baseline build/gate/results.json > build/baseline.json
	gzip -9nc build/baseline.json > data/baseline.json.gz

listing: $(INSTALLED)  ## Keep what `workbench list` prints, after changing a study
	text=$$($(BIN)/python -m workbench.experiment.listing) && printf '%s\n' "$$text" > data/studies.txt

benchmark: $(READY)  ## Time the workbench against bare SQLite
	$(BIN)/pytest tests/benchmarks --benchmark-max-time 0.3 --benchmark-columns median,iqr $(ARGS)

notebooks: $(READY)  ## Run the notebooks again and save their outputs
	PATH="$(abspath $(BIN)):$$PATH" TQDM_DISABLE=1 jupyter nbconvert --to notebook --execute \
		--inplace --ExecutePreprocessor.record_timing=False \
		--ExecutePreprocessor.store_widget_state=False notebooks/*.ipynb
	$(BIN)/python -m workbench.notebook.saving notebooks/explorer.ipynb

docs/delta-cost.png: $(READY)  ## Draw the README's chart
	$(BIN)/python -c "from workbench import sweep; \
		sweep('delta-cost', full=True, message_bytes=1000, in_turn=True) \
		.plot('vm_steps').figure.savefig('$@', dpi=120)"

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	touch $@

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) '.[dev]'
	touch $@ $(INSTALLED)
