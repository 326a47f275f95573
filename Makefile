PYTHON ?= python$(shell cat .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
INSTALLED := .venv/installed
# A process for each core, with one thread each: the tests' models are too small for more.
IN_PARALLEL := --numprocesses auto --maxprocesses 8
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest $(IN_PARALLEL)
LOWEST := .venv-lowest/bin/uv pip install --quiet --python .venv-lowest

.PHONY: repro thesis supervision test test-slow test-lowest lint install

repro: $(INSTALLED)
	@$(BIN)/dvc repro

# Set here, so that only make's command line can change them, and not a variable of the shell's.
STUDY = vqa2-mhug gqa-air
NAME =
SEEDS = 1 2 3
SET =
REPLACE =
SERIES = $(addprefix -S ,$(SET)) $(if $(filter 1 yes true,$(REPLACE)),--replace)

thesis: $(INSTALLED)
	@env hvna thesis $(STUDY) $(SERIES)

supervision: $(INSTALLED)
	@env hvna supervision --name '$(NAME)' --seeds '$(SEEDS)' $(SERIES)

test: $(INSTALLED)
	$(PYTEST) --dist loadfile

# Whole studies through DVC, and pretrained weights, which it downloads.
test-slow: $(INSTALLED)
	$(PYTEST) --dist loadgroup -m 'slow or weights' -rsP --show-capture=stdout

# With the oldest version of each dependency that pyproject.toml permits.
test-lowest:
	test -x .venv-lowest/bin/uv || { $(PYTHON) -m venv .venv-lowest && .venv-lowest/bin/pip install --quiet uv; }
	$(LOWEST) --resolution lowest-direct --requirements pyproject.toml --extra pretrained
	$(LOWEST) hypothesis openpyxl playwright pypdf pytest pytest-xdist scikit-learn
	$(LOWEST) --no-deps --editable .
	PATH="$(CURDIR)/.venv-lowest/bin:$$PATH" OMP_NUM_THREADS=1 pytest $(IN_PARALLEL) --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@command -v $(PYTHON) >/dev/null || { echo 'hvna needs $(PYTHON). Install it, or give its path: make PYTHON=...'; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[pretrained,dev]'
	touch $@
