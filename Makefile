ifeq ($(OS),Windows_NT)
PYTHON ?= py
BIN = .venv/Scripts
else
PYTHON ?= python3
BIN = .venv/bin
endif
INSTALL = "$(BIN)/python" -m pip install --quiet --no-compile --constraint constraints.txt --editable

# The tests start Python dozens of times, and without bytecode each start compiles TensorFlow again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint docs pins

install: .venv/.has-tools

# The package and its dependencies, which is all that the demo and the commands need.
.venv/.has-package: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	@echo installed > $@

# Also the optional formats, and the tools for tests, lint and the manual.
.venv/.has-tools: .venv/.has-package
	$(INSTALL) ".[dev]"
	@echo installed > $@

demo: .venv/.has-package
	"$(BIN)/python" -m fewshot_tf.train

test: install
	"$(BIN)/python" -m pytest --quiet --numprocesses 2 --dist loadfile

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

docs: install
	"$(BIN)/mkdocs" build --strict

# It keeps the present pins where it can; add --upgrade to move them. `.ci/pins` checks the result.
# h5py has no pin, because TensorFlow's wheels for different Pythons ask for different releases of it.
pins:
	"$(BIN)/uv" pip compile pyproject.toml --extra dev --python-version 3.11.2 --universal \
		--no-emit-package h5py --no-header --no-annotate --quiet --output-file constraints.txt
