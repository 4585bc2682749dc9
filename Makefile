PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
REAL := tests/real/isolated.sh $(BIN)/pytest -q --tb=short
# It bounds how long a call may wait, so it runs alone.
FAULTS := tests/real/test_faults.py
# Only what is imported gets compiled, and only once: the tests start many Python processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo serve test test-real lint docs astrbot

demo: .venv/installed
	$(BIN)/python examples/demo.py

serve: .venv/installed
	$(BIN)/foldline serve $(if $(UPSTREAM),--upstream "$(UPSTREAM)") $(if $(WINDOW),--window "$(WINDOW)") $(if $(PORT),--port "$(PORT)")

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal

test-real: .venv/installed-dev
	$(BIN)/python -m tests.real.install
	$(REAL) -n 2 --dist loadfile tests/real --ignore $(FAULTS)
	$(REAL) $(FAULTS)
	PROMISE_EXAMPLES=4 $(BIN)/pytest -q -n auto --dist worksteal tests/promises

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m scripts.reference

astrbot:
	$(PYTHON) integrations/astrbot/build.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/installed
