PYTHON ?= python3
BIN := .venv/bin
# Jaeger, etcd and the like, where .ci/run has installed them.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint bench docs screenshots

demo: .venv/installed
	@mkdir -p build
	$(BIN)/kapi2otel convert examples -o build/spans.jsonl --logs-output build/logs.jsonl
	$(BIN)/kapi2otel show examples --top 1 --quiet
	$(BIN)/kapi2otel report examples --top 3 --quiet

test: .venv/installed-test
	@$(BIN)/python -m compileall -q src  # hundreds of tests start the program
	$(BIN)/pytest -n auto

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed
	$(BIN)/python benchmarks/run.py $(BENCH)

docs: .venv/installed-test
	PYTHONPATH=tests $(BIN)/python -m support.reference

screenshots: .venv/installed-test
	PYTHONPATH=tests $(BIN)/python -m support.screenshots

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
