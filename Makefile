PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check bench

demo: $(BIN)/sa
	$(BIN)/sa info fixtures/c2-crash.core
	$(BIN)/sa methods fixtures/c2-crash.core 'Crash.*'
	$(BIN)/sa replay fixtures/c2-crash.core --output .venv/replay.log --force
	@tail -n 1 .venv/replay.log | cut -c 1-200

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
