PYTHON ?= python3
BIN = .venv/bin

# The tests start Python dozens of times, and without bytecode each start compiles TensorFlow again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint docs pins

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m fewshot_tf.train

test: install
	$(BIN)/python -m pytest --quiet --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/mkdocs build --strict

# Needs uv. It keeps the present pins where it can; add --upgrade to move them.
pins:
	uv pip compile pyproject.toml --extra dev --python-version 3.11 --universal \
		--no-header --no-annotate --quiet --output-file constraints.txt
