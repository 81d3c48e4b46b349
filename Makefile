PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile -c constraints.txt
# Only the modules that are imported get compiled, and the tests' many processes share that work.
unexport PYTHONDONTWRITEBYTECODE
BOTH := $(MAKE) --no-print-directory --jobs 2

.PHONY: demo test pytest test-oldest lint docs bench bench-gpu torch libraries extras kernels

demo: .venv/core.stamp
	$(BIN)/marl train --env battle:3m --alg qmix --stop-at-win-rate 0.95 --out results/demo
	$(BIN)/marl evaluate results/demo --episodes 200
	@echo "The curves are in results/demo: curves.png and the .npy files."

test: .venv/dev.stamp
	+$(BOTH) lint pytest

pytest: .venv/dev.stamp
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

# Each lower bound in setup.cfg, exactly. It downloads a second torch, so CI leaves it out.
OLDEST = $(shell sed -n '/^install_requires/,/^$$/s/>=/==/p' setup.cfg)
TESTS ?= tests/common tests/analysis tests/tools tests/cli tests/formats/test_stored_runs.py \
	tests/envs/outside/test_own_environment.py tests/sweeps/test_cards.py \
	tests/sweeps/test_local.py::test_from_a_script_without_a_main_guard
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install --quiet $(OLDEST) pytest hypothesis lbforaging -e ".[onnx]"
	.venv-oldest/bin/pytest -q $(TESTS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The variable silences the theme's notice about its own future, which is not about these pages.
docs: .venv/docs.stamp
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
	@echo "The manual is in site/. To read and search it, run $(BIN)/mkdocs serve."

bench: .venv/dev.stamp
	$(BIN)/python benchmarks/speed.py

bench-gpu: .venv/dev.stamp
	$(BIN)/python -m benchmarks.timing.gpu_speed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core.stamp: setup.cfg constraints.txt | $(BIN)/pip
	$(PIP) -e .
	touch $@

.venv/docs.stamp: setup.cfg constraints.txt | $(BIN)/pip
	$(PIP) -e ".[docs]"
	touch $@ .venv/core.stamp

# pip uses one core, so each half of the installation has other work beside it.
.venv/dev.stamp: setup.cfg constraints.txt | $(BIN)/pip
	+$(BOTH) torch libraries
	+$(BOTH) extras kernels
	touch $@ .venv/core.stamp

torch:
	$(PIP) --no-deps torch

libraries:
	sed -n '/^install_requires/,/^$$/{/torch/d;/>=/p;}' setup.cfg > .venv/libraries.txt
	$(PIP) --no-warn-conflicts -r .venv/libraries.txt

extras:
	$(PIP) -e ".[dev,cuda,envs,mamujoco,atari,offline,ray,tensorboard,wandb,onnx]"

# Only a head start, so it may fail: the tests compile whatever they do not find.
kernels:
	-$(BIN)/python -m tests.compile_kernels
