# Every target sets up .venv first. It needs Python 3.11 or newer, and no root.
PYTHON ?= python3
VENV := .venv
LAUNCH_TESTS := launch search chaos
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: demo test test-launch test-oldest test-code test-trainers test-clusters test-snapshots test-packs chaos chaos-short bench lint format pictures schemas bytecode

demo: $(VENV)/.installed bytecode
	$(VENV)/bin/snakemake
	$(VENV)/bin/expgrid table

test: $(VENV)/.installed-test bytecode
	$(VENV)/bin/pytest -n 3 --dist worksteal $(addprefix --ignore=tests/,$(LAUNCH_TESTS) code importers trainers)

# The suites that start the most launches, which would take `make test` past five minutes.
test-launch: $(VENV)/.installed-test bytecode
	$(VENV)/bin/pytest -n 3 --dist worksteal $(addprefix tests/,$(LAUNCH_TESTS))

# Likewise tracking, snapshots, inputs, defaults and importers.
test-code: $(VENV)/.installed-test bytecode
	$(VENV)/bin/pytest -n 3 --dist worksteal tests/code tests/importers

# The real trainers of examples/trainers, on this machine and on Slurm, and torchrun on OAR.
test-trainers: $(VENV)/.installed-test $(VENV)/.installed-trainers bytecode
	$(VENV)/bin/pytest tests/trainers
	EXTRA=trainers PINNED='$(PINNED)' ONLY=tests/trainers/test_examples.py \
		tests/clusters/run.sh $(or $(CLUSTERS),slurm oar)

# The tests of the adapter, on the oldest Snakemake that pyproject.toml allows.
test-oldest:
	$(MAKE) $(VENV)/oldest/.installed-test VENV=$(VENV)/oldest PINNED='snakemake==9.20.0'
	$(VENV)/oldest/bin/pytest -n 3 --dist worksteal tests/promises/test_resuming.py \
		$(patsubst %,tests/launch/test_%.py,engine executors flags modules) \
		tests/report/test_launch.py tests/stored/test_first_release.py

# CLUSTERS="slurm oar pool gridengine" by default.
test-clusters: $(VENV)/.installed-test
	tests/clusters/run.sh $(CLUSTERS)

# All of tests/promises again, with `snapshot: true` in every grid, on every back end.
test-snapshots: $(VENV)/.installed-test
	$(VENV)/bin/pytest -n 3 --dist worksteal --snapshots tests/promises
	SNAPSHOTS=1 ONLY=tests/promises tests/clusters/run.sh $(CLUSTERS)

# Likewise with `pack` in every site, on the back ends that have packs.
test-packs: $(VENV)/.installed-test
	PACKS=1 ONLY=tests/promises tests/clusters/run.sh $(or $(CLUSTERS),slurm oar gridengine)

# Every back end under CHAOS_FAULTS random faults. It needs what test-clusters needs, and FUSE.
chaos: $(VENV)/.installed-test bytecode
	tests/chaos/run.sh $(or $(CLUSTERS),slurm oar pool gridengine)

# One short round of it, on this machine alone.
chaos-short: $(VENV)/.installed-test bytecode
	CHAOS_SEED=0 CHAOS_FAULTS=15 tests/chaos/run.sh

# Also needs GNU parallel, GNU time and strace. The back ends' own benchmarks need their clusters.
bench: $(VENV)/.installed-bench bytecode
	cd benchmarks && ../$(VENV)/bin/python -m scale && ../$(VENV)/bin/python -m scale.tracking
	cd benchmarks && ../$(VENV)/bin/python -m scale.file_calls
	$(VENV)/bin/python benchmarks/reading.py

lint: $(VENV)/.installed-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/lint-imports --no-cache
	$(VENV)/bin/mypy
	$(VENV)/bin/mypy examples/charlm
	$(VENV)/bin/mypy examples/actor-learner
	@# PyTorch is an optional extra, so its types may be missing.
	$(VENV)/bin/mypy examples/ud-tagging --ignore-missing-imports --allow-subclassing-any --no-warn-return-any
	$(VENV)/bin/mypy examples/trainers --no-site-packages --config-file= --strict --ignore-missing-imports --allow-subclassing-any
	$(VENV)/bin/snakefmt --check workflow
	$(VENV)/bin/snakemake --lint

format: $(VENV)/.installed-lint
	$(VENV)/bin/ruff check --fix-only .
	$(VENV)/bin/ruff format .
	$(VENV)/bin/snakefmt workflow

pictures: $(VENV)/.installed
	$(VENV)/bin/python docs/pictures/make.py

schemas: $(VENV)/.installed
	$(VENV)/bin/python -m expgrid.schemas workflow/schemas

# Where PYTHONDONTWRITEBYTECODE is set, every task would otherwise compile the runner again.
bytecode: | $(VENV)/bin/pip
	@$(VENV)/bin/python -m compileall -q workflow/scripts

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/python -m pip install --quiet --editable '.[$*]' $(PINNED)
	touch $@ $(VENV)/.installed
