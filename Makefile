PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup example test test-quick coverage lint generate release

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q envlock
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Works on a copy, so that the checkout stays clean.
example: .venv/installed
	mkdir -p demo
	cp examples/mixed-fleet/env.lock.toml demo/
	cd demo && ../$(BIN)/envlock solve --no-registry && ../$(BIN)/envlock render

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --store containerd -m both_stores

# Needs no network and no engine.
test-quick: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "not (engine or pypi or slow)"

coverage: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --cov=envlock --cov-branch --cov-report=term-missing

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/installed
	$(BIN)/python -m scripts.generate

# The quick checks come first, so that nobody waits for the tests in vain. Nothing is published.
release: .venv/installed-dev
	$(BIN)/python scripts/release.py --check
	$(MAKE) lint test
	$(BIN)/python scripts/release.py
