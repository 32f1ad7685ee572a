PYTHON ?= python3
BIN := .venv/bin
CORE := fixtures/c2-crash.core

.PHONY: demo test check bench

demo: $(BIN)/sa
	@printf '\n== 1. A JVM died and left a core. What killed it, and what was it compiling?\n'
	$(BIN)/sa info $(CORE)
	@printf '\n== 2. How often had the methods run that it was compiling?\n'
	$(BIN)/sa methods $(CORE) 'Crash.*'
	@printf '\n== 3. Which branches and receiver classes had the compiler been told of?\n'
	$(BIN)/sa profile $(CORE) Crash.hot
	@printf '\n== 4. A replay file lets another JVM run that very compilation again.\n'
	$(BIN)/sa replay $(CORE) --output .venv/replay.log --force
	@echo "Wrote .venv/replay.log, $$(wc -l < .venv/replay.log) lines. docs/replay.md says how to run it."
	@printf '\nNow try a JVM of your own: $(BIN)/sa ps, and then $(BIN)/sa why PID\n'

test: $(BIN)/pytest
	$(BIN)/python -m tests.harness.vms
	$(BIN)/python -m tests.harness.foreign
	$(BIN)/pytest -n auto --dist loadfile -q $(PYTEST_FLAGS)

check: $(BIN)/pytest
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict sa
	$(BIN)/lint-imports

bench: $(BIN)/pytest
	$(BIN)/python -m benchmarks $(BENCH_FLAGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/sa: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(BIN)/pytest: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@
