PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
DEMO := .venv-demo
# Tests spend much of their time waiting, so three for each of two cores keep both busy.
JOBS ?= 6
export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: help demo test quick lint bench soak docs lock

help:  ## Show this list
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
	@echo "Pass arguments as ARGS, such as: make test ARGS='-k doctor'"

demo: $(DEMO)/ready  ## Clean up after uninstalled operators on a throw-away API server
	$(DEMO)/bin/olm-gc demo $(ARGS)

test: lint  ## Lint, and run all the tests but the soak
	$(BIN)/pytest -n $(JOBS) $(ARGS)

quick: lint  ## Lint, and the quick tests, which need no server
	FEWER_EXAMPLES=1 $(BIN)/pytest -n 2 -m "not (server or slow or soak)" $(ARGS)

lint: $(READY)  ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)  ## Measure against kubectl and Kubernetes' own collector
	$(BIN)/python -m compileall -q gc
	$(BIN)/python -m tests.bench $(ARGS)

soak: $(READY)  ## The properties with new seeds, every fault on every request, and ten minutes of churn
	@for seed in $(or $(SEEDS),$$(od -An -N20 -tu4 /dev/urandom)); do \
		echo "Seed $$seed. To run it again: make soak SEEDS=$$seed"; \
		SOAK_SEED=$$seed $(BIN)/pytest -n 3 --hypothesis-seed=$$seed tests/properties || exit; \
	done
	$(BIN)/pytest -n 3 -m soak $(ARGS)

docs: $(READY)  ## Generate the reference's tables from the code
	$(BIN)/python -m docs.generate

EXPORT := $(BIN)/uv export --quiet --no-header --no-emit-project

lock:  ## Pin requirements/ again after a change to pyproject.toml
	$(EXPORT) --no-dev -o requirements/runtime.txt
	$(EXPORT) --only-group build -o requirements/build.txt
	$(EXPORT) --no-dev --extra demo -o requirements/demo.txt
	$(EXPORT) --all-extras -o requirements/dev.txt

$(READY): pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

# Python compiles the few modules that the demo imports, which is far quicker than pip compiling them all.
$(DEMO)/ready: pyproject.toml requirements/demo.txt requirements/build.txt
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/pip install --quiet --no-compile --require-hashes -r requirements/demo.txt -r requirements/build.txt
	PATH="$(CURDIR)/$(DEMO)/bin:$$PATH" pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

-include deploy/deploy.mk
-include tests/e2e/e2e.mk
