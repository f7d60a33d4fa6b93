PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test quick lint bench soak lock

demo: $(READY)  ## Sweep a recorded cluster on a throw-away API server
	$(BIN)/olm-gc demo $(ARGS)

test: lint  ## Lint, check types and layers, and run the tests
	$(BIN)/pytest -n 3 $(ARGS)

quick: lint  ## Lint, and the tests that need no server
	$(BIN)/pytest -n 2 -m "not server and not soak" $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)  ## Measure against kubectl and Kubernetes' own collector
	$(BIN)/python -m tests.bench $(ARGS)

soak: $(READY)  ## Every fault on every request, and ten minutes of churn
	$(BIN)/pytest -n 3 -m soak $(ARGS)

EXPORT := $(BIN)/uv export --quiet --no-header --no-emit-project

lock:  ## Pin requirements/ again after a change to pyproject.toml
	$(EXPORT) --no-dev -o requirements/runtime.txt
	$(EXPORT) --only-group build -o requirements/build.txt
	$(EXPORT) --all-extras -o requirements/dev.txt

$(READY): pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

-include deploy/deploy.mk
