ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
PEERS := .venv-peers/$(SCRIPTS)
INSTALL = $(BIN)/pip install --no-compile

.PHONY: book test lint bench readme

book: .venv/installed
	$(BIN)/rct book

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv-peers/installed
	$(PEERS)/python -m benchmarks $(JOBS)

# The README's headline figure and claims follow the stored runs.
readme: .venv/installed
	$(BIN)/python -m rctlib.book.readme

# pip would compile much that is never imported. Python compiles the rest at its first use, and must keep it.
unexport PYTHONDONTWRITEBYTECODE
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --quiet --editable ".[dev]"
	touch $@

# The peers pin old packages, so they get an environment of their own, on top of the same PyTorch.
.venv-peers/installed: .venv/installed benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	$(BIN)/python -c "import sysconfig; print(sysconfig.get_path('purelib'))" \
		> "$$($(PEERS)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/project.pth"
	$(PEERS)/pip install --quiet --no-warn-conflicts --requirement benchmarks/peers.txt
	touch $@
