PYTHON ?= python3
BIN := .venv/bin
# The tests need no GPU. Where this release has a CPU build at hand, pip prefers it.
TORCH ?= torch==2.13.0

.PHONY: demo test lint bench install-check

demo: .venv/core
	$(BIN)/tokenloom build examples/looms.jsonl -t openai-community/gpt2 -o out/corpus --keep id --overwrite
	$(BIN)/tokenloom plan out/corpus -o out/run.json --layout pack --seq-len 96 --batch-size 2 --overwrite
	$(BIN)/tokenloom show out/run.json --step 1

# The second pass repeats what feeds kernels odd input, with their bounds checked.
test: .venv/test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m bounds

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/test
	$(BIN)/pip install -q --group bench
	test -f benchmarks/data/multilingual.jsonl || $(BIN)/python benchmarks/make_corpus.py benchmarks/data
	for job in build encode runs search export inference viewer scale width; do $(BIN)/python benchmarks/$$job.py benchmarks/data || exit; done

# Installs from a wheel and from git into clean environments, for each Python named.
PYTHONS ?= python3.11 python3.13
install-check:
	tests/install.sh $(PYTHONS)

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --upgrade pip
	$(BIN)/pip install -q -e .
	touch $@

# Only megatron-core's dataset code is used, and its other dependencies need a GPU.
.venv/test: .venv/core
	$(BIN)/pip install -q '$(TORCH)' --group test
	$(BIN)/pip install -q --no-deps megatron-core==0.16.1
	touch $@

.venv/lint: .venv/core
	$(BIN)/pip install -q --group lint
	touch $@
