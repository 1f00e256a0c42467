# `make demo` and `make test` do all their own set-up, in .venv and .tools.
PYTHON ?= python3
JOBS ?= 3
BIN := .venv/bin
PACKAGES := agents api cluster console core history schemas simulation streams
AGONES_CLIENT := @google-cloud/agones-sdk@1.61.0
TOOLS := kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm docker-compose
# The tests start hundreds of processes, and without cached bytecode each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo picture cluster test lint types tools

demo: .venv/installed
	$(BIN)/deadreckon demo $(ARGS)

cluster: .venv/installed-dev tools
	$(BIN)/python -m tests.support.scratch_cluster

picture: .venv/installed-dev
	$(BIN)/python -m tests.support.page_picture

# Integration tests mostly wait, so more run at once than there are cores. Each process has its own servers.
test: lint tools
	$(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy cannot follow the wheel's mapping of top-level folders to deadreckon.*, so give it links that say the same.
types: .venv/installed-dev
	@mkdir -p build/typing/deadreckon
	@for package in $(PACKAGES); do ln -sfn ../../../$$package build/typing/deadreckon/$$package; done
	$(BIN)/mypy -p deadreckon -p benchmarks

tools:
	@if [ -x .tools/bin/kube-apiserver ]; then :; \
	elif command -v micromamba >/dev/null; then micromamba create -q -y -p "$$PWD/.tools" -c conda-forge $(TOOLS); \
	else echo "micromamba is not installed, so the tests that need a real API server will skip."; fi
	@if [ -d .tools/agones-client/node_modules ]; then :; \
	elif command -v npm >/dev/null && [ -d .tools ]; then \
	  npm install --silent --prefix .tools/agones-client --no-package-lock --ignore-scripts $(AGONES_CLIENT); \
	else echo "npm or micromamba is not installed, so the test of Agones' client will skip."; fi

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -q -c constraints.txt -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -q -c constraints.txt -e '.[dev]'
	@touch $@ .venv/installed
