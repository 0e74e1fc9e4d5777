PYTHON ?= python3
BIN := .venv/bin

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
	.venv-peers/bin/python -m benchmarks $(JOBS)

# The README's headline figure and claims are copied from the built book.
readme: book
	$(BIN)/python -m rctlib.book.readme

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# The peers pin old packages, so they get an environment of their own, on top of the same PyTorch.
.venv-peers/installed: .venv/installed benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	$(BIN)/python -c "import site; print(site.getsitepackages()[0])" \
		> "$$(.venv-peers/bin/python -c 'import site; print(site.getsitepackages()[0])')/project.pth"
	.venv-peers/bin/pip install --quiet --no-warn-conflicts --requirement benchmarks/peers.txt
	touch $@
