PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet -c constraints.txt

.PHONY: demo test lint bench

demo: .venv/core.stamp
	$(BIN)/marl train --env battle:3m --alg qmix --stop-at-win-rate 0.95 --out results/demo
	$(BIN)/marl evaluate results/demo --episodes 200
	@echo "The curves are in results/demo: curves.png and the .npy files."

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/dev.stamp
	$(BIN)/python benchmarks/speed.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core.stamp: setup.cfg constraints.txt | $(BIN)/pip
	$(PIP) -e .
	touch $@

.venv/dev.stamp: setup.cfg constraints.txt | $(BIN)/pip
	$(PIP) -e ".[dev,cuda,envs,ray,tensorboard,wandb,onnx]"
	touch $@ .venv/core.stamp
