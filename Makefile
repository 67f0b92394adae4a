PYTHON ?= python3
BIN := .venv/bin
FOLDERS := apis controller runtimes plugins jobtools edge features local ops ui cli
# Pods cannot store bytecode, so each would compile scikit-learn anew. Unlike pip, this uses all cores.
COMPILE := -$(BIN)/python -m compileall -qq -j0 -x '/tests/'

# One of each kind of use of each dependency, and no local cluster.
QUICK_TESTS := tests/apis tests/controller tests/runtimes tests/plugins tests/jobtools tests/edge tests/cli/test_commands.py tests/cli/test_settings.py

PARSERS := http_replies yaml gjson selectors quantities metric_lines event_files agent_messages

.PHONY: demo test test-slow test-ui test-engines test-cluster test-upgrade test-lowest test-oldest
.PHONY: chaos fuzz bench screenshot lint format generate lock clean

demo: .venv/installed
	$(BIN)/trimtab demo

# The API servers spend a third of their CPU on collecting garbage, unless they may use more memory.
test test-slow: export GOGC = 200

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test-slow: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m 'slow and not cluster'

test-ui: .venv/installed
	$(BIN)/pytest -m browser tests/ui

test-engines: .venv/installed
	$(BIN)/pytest -m engines

test-cluster: .venv/installed
	$(BIN)/python -m tests.cluster

test-upgrade: .venv/installed
	$(BIN)/python -m tests.cluster --upgrade

test-lowest: .venv-lowest/installed
	.venv-lowest/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(QUICK_TESTS)

# That version refuses the JobSet operator's own CRD, so upstream's files are left out.
test-oldest: .venv/installed
	assets=$$($(BIN)/python -m hack.oldest_kubernetes) && KUBEBUILDER_ASSETS=$$assets TRIMTAB_UPSTREAM= \
		$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile tests/features tests/ops tests/cli

chaos: .venv/installed
	$(BIN)/python -m tests.chaos
	$(BIN)/python -m tests.chaos --shards 8
	$(BIN)/python -m tests.chaos.oversized

fuzz: .venv/installed
	$(BIN)/pip install --quiet atheris
	for parser in $(PARSERS); do $(BIN)/python -m tests.fuzz $$parser || exit; done

bench: .venv/installed
	$(BIN)/python -m hack.bench

screenshot: .venv/installed
	$(BIN)/python -m hack.screenshot

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.venv/src $(BIN)/lint-imports --no-cache

format: .venv/installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

generate: .venv/installed
	$(BIN)/python hack/generate_apis.py
	$(BIN)/python -m hack.generate_config

# Needs uv: https://docs.astral.sh/uv/
# Flower pins packages that the rest needs in later versions, so its tests install it by themselves.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra all --extra agent --extra testing --group dev pyproject.toml -o requirements-dev.txt

clean:
	rm -rf .venv .venv-lowest build *.egg-info .mypy_cache .pytest_cache .ruff_cache .hypothesis

.venv/dependencies: requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "trimtab needs Python 3.11 or later: try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --no-compile -r requirements-dev.txt
	$(COMPILE) .venv/lib
	touch $@

.venv/installed: .venv/dependencies pyproject.toml
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	$(COMPILE) $(FOLDERS)
	mkdir -p .venv/src/trimtab
	for folder in $(FOLDERS); do ln -sfn ../../../$$folder .venv/src/trimtab/$$folder; done
	touch $@

.venv-lowest/installed: pyproject.toml hack/lowest_versions.py
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) hack/lowest_versions.py > .venv-lowest/requirements.txt
	.venv-lowest/bin/pip install --quiet --no-compile -r .venv-lowest/requirements.txt
	.venv-lowest/bin/pip install --quiet --no-deps --no-build-isolation --editable .
	-.venv-lowest/bin/python -m compileall -qq -j0 -x '/tests/' .venv-lowest/lib
	touch $@
