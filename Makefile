PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: repro thesis test test-slow lint install

repro: $(INSTALLED)
	@$(BIN)/dvc repro

# The rows of the MCAN thesis's tables 4.1 (vqa2-mhug, which has no region + grid) and 4.2 (gqa-air).
# The two region rows share one trained model.
STUDY ?= vqa2-mhug gqa-air
# An earlier row of the same name is removed first, since `dvc exp run --force` would retrain.
row = $(BIN)/dvc exp remove --quiet $$study-$(1) 2>/dev/null || true; \
	$(BIN)/dvc exp run --name $$study-$(1) -S study=$$study -S model.name=mcan \
	-S model.feature=$(2) -S remap.kernel=$(3)
thesis: $(INSTALLED)
	@set -e; for study in $(STUDY); do \
		$(call row,region,region,box); \
		$(call row,region-gaussian,region,gaussian); \
		$(call row,grid,grid,box); \
		if [ $$study != vqa2-mhug ]; then $(call row,both,both,gaussian); fi; \
	done
	@$(BIN)/dvc exp show --md --drop '.*' --hide-workspace \
		--keep 'Experiment|simulated_gaze|accuracy.overall|(image|centre)\.(auc|rho|jsd)'

test: $(INSTALLED)
	$(BIN)/pytest

# Whole studies through DVC, and pretrained weights, which it downloads.
test-slow: $(INSTALLED)
	$(BIN)/pytest -m 'slow or weights' -rsP --show-capture=stdout

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("hvna needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[pretrained,dev]'
	touch $@
