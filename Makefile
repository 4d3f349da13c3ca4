# Every target sets up what it needs, in .tools/ and .venv/. Only Python and make are required.

PYTHON ?= python3
UV ?= .tools/bin/uv
JOBS ?= 3
BIN := .venv/bin

# uv and pip each bring their own certificates. Have them trust what this machine trusts, and
# have uv use the mirror that pip was given.
SSL_CERT_FILE ?= $(wildcard /etc/ssl/certs/ca-certificates.crt)
ifneq ($(SSL_CERT_FILE),)
export SSL_CERT_FILE
export PIP_CERT ?= $(SSL_CERT_FILE)
endif
ifdef PIP_INDEX_URL
export UV_DEFAULT_INDEX ?= $(PIP_INDEX_URL)
endif

# Without cached bytecode, each of the many processes that tests start compiles all it imports.
unexport PYTHONDONTWRITEBYTECODE

RUNTIME := .venv/.has-image
DEVELOPMENT := .venv/.has-development
INSTALL = $(UV) pip install --quiet --python $(BIN)/python
COMPILE = $(UV) pip compile --quiet --universal --generate-hashes --python-version 3.11 \
	--custom-compile-command 'make lock' --extra all pyproject.toml
PYTEST = $(BIN)/pytest --dist loadgroup
# Nearly each of these starts a whole Billet or a browser, so they have a target of their own.
OPERATIONS_TESTS := tests/embedded tests/operations tests/packaging tests/soak \
	tests/console/test_in_chromium.py

.PHONY: help demo install test test-operations test-kubernetes lint fmt lock
.PHONY: soak bench simulate contract dashboards

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-16s %s\n", $$1, $$2}' Makefile

demo: $(RUNTIME) ## Tell a short story on a throwaway Billet
	@$(BIN)/billet demo

install: $(RUNTIME) ## Install the command, as .venv/bin/billet

test: $(DEVELOPMENT) ## Run the tests, on real Postgres and nats-server (ARGS go to pytest)
	$(PYTEST) -n $(JOBS) $(addprefix --ignore ,tests/kubernetes $(OPERATIONS_TESTS)) $(ARGS)

test-operations: $(DEVELOPMENT) ## Run the tests of installing, securing, restoring, and in a browser
	$(PYTEST) -n $(JOBS) $(OPERATIONS_TESTS) $(ARGS)

test-kubernetes: $(DEVELOPMENT) ## Run the tests that need a real Kubernetes control plane
	$(PYTEST) -n 2 tests/kubernetes $(ARGS)

lint: $(DEVELOPMENT) ## Check format, style, types and the direction of imports
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fmt: $(DEVELOPMENT) ## Format the code, and fix what can be fixed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

lock: | $(UV) ## Pin the dependencies in requirements/ (ARGS=--upgrade for newer ones)
	$(COMPILE) $(ARGS) -o requirements/image.txt
	$(COMPILE) $(ARGS) --group dev -c requirements/image.txt -o requirements/development.txt

soak: $(DEVELOPMENT) ## Deal faults under load, and check the guarantees (ARGS=--help for more)
	$(BIN)/python -m tests.soak $(ARGS)

bench: $(DEVELOPMENT) ## Measure speed and memory
	$(BIN)/python -m benchmarks $(ARGS)

simulate: $(DEVELOPMENT) ## Run the rules through seeded, simulated histories
	$(BIN)/python -m tests.simulation $(ARGS)

contract: $(DEVELOPMENT) ## Generate the schemas in docs/contract again
	$(BIN)/python -m tests.contract.generate

dashboards: $(DEVELOPMENT) ## Generate the Grafana dashboards again
	$(BIN)/python deploy/grafana/generate.py

.tools/bin/uv:
	@echo 'Installing uv into .tools/'
	@sh scripts/get-uv.sh '$(PYTHON)' .tools

$(BIN)/python: | $(UV)
	@$(UV) venv --quiet --allow-existing .venv

.venv/.has-%: requirements/%.txt pyproject.toml | $(BIN)/python $(UV)
	@echo 'Installing $< into .venv/'
	@$(INSTALL) --require-hashes -r $<
	@$(INSTALL) --no-deps --editable .
	@touch $@
