PINNED_VERSION := $(shell cat .python-version)
NEWEST_VERSION := 3.15
# The interpreters that `test-job-pythons` runs jobs under.
JOB_VERSIONS := 3.9 3.11 $(NEWEST_VERSION)
TORCH_VERSION := 2.14.0

VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n 5 --dist worksteal
# The tests start hundreds of processes, each of which would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

# The X.Y of the interpreter $(1). Empty if it is older than 3.14, or cannot import the module $(2).
get_supported_version = $(shell $(1) -c \
  'import sys, $(2); sys.version_info >= (3, 14) and print(*sys.version_info[:2], sep=".")' 2>/dev/null)
PYTHON_CANDIDATES := python$(PINNED_VERSION) python3 python$(NEWEST_VERSION)
PYTHON ?= $(firstword $(foreach name,$(PYTHON_CANDIDATES),$(if $(call get_supported_version,$(name),ensurepip),$(name))))

# An existing environment is kept, unless it is too old or broken, or the caller's PYTHON is another version.
VENV_VERSION := $(call get_supported_version,$(BIN)/python,pip)
EXPECTED_VERSION := $(if $(filter file,$(origin PYTHON)),$(VENV_VERSION),$(call get_supported_version,$(PYTHON),sys))
VENV_IS_STALE := $(if $(filter $(EXPECTED_VERSION),$(VENV_VERSION)),,yes)

.PHONY: demo test test-job-pythons lint test-tools torch-environment install-check benchmark docs rebuild

demo: $(VENV)/installed
	$(BIN)/dukou demo --exit

test: $(VENV)/installed
	$(PYTEST) $(PYTEST_ARGS)

# The code that runs inside a job: the recorder, the fork server and both test styles.
test-job-pythons: $(VENV)/installed $(JOB_VERSIONS:%=.venv-job-%/installed)
	for version in $(JOB_VERSIONS); do \
	  echo "Jobs run under Python $$version"; \
	  DUKOU_JOB_PYTHON="$(CURDIR)/.venv-job-$$version/bin/python" $(PYTEST) tests/selection $(PYTEST_ARGS) || exit; \
	done

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What the tests skip without: an interpreter with torch for jobs, and programs from conda-forge.
test-tools: $(VENV)/installed torch-environment
	for package in git gitea docker-compose "redis-server 7.*"; do \
	  $(BIN)/python -c "import asyncio, sys, bot.programs as p; asyncio.run(p.from_conda_forge(*sys.argv[1].split()))" "$$package" || exit; \
	done
	@echo "Your package manager has the rest: bubblewrap, chromium, git-lfs and systemd."

# It has its own interpreter, because torch $(TORCH_VERSION) has no build for every Python that dukou supports.
# pytest-forked, which one of the suite styles uses, does not work under pytest 9.
torch-environment: $(VENV)/installed
	@if ! ls -d .venv-torch/installed .venv-torch/lib/*/site-packages/torch-$(TORCH_VERSION)*.dist-info >/dev/null 2>&1; then \
	  set -ex; rm -rf .venv-torch; \
	  PYTHON=$(BIN)/python deploy/install-python .venv-torch $(PINNED_VERSION); \
	  .venv-torch/bin/pip install --quiet torch==$(TORCH_VERSION) numpy expecttest pytest==8.4.2 pytest-forked pytest-xdist; \
	  touch .venv-torch/installed; \
	fi

install-check: $(VENV)/installed
	PYTHON=$(BIN)/python bash .ci/install-check

benchmark: $(VENV)/installed
	$(BIN)/python -m benchmarks

docs: $(VENV)/installed
	$(BIN)/dukou schema > docs/dukou.schema.json
	$(BIN)/python -m tests.support.reference

$(VENV)/installed: pyproject.toml $(if $(VENV_IS_STALE),rebuild)
ifdef VENV_IS_STALE
	@test -n "$(if $(PYTHON),$(call get_supported_version,$(PYTHON),ensurepip))" || { \
	  echo "dukou needs Python 3.14 or later, with its venv module. Tried: $(or $(PYTHON),$(PYTHON_CANDIDATES))."; \
	  echo "Name one with 'make PYTHON=PATH', or install one with 'deploy/install-python DIRECTORY'."; \
	  exit 1; } >&2
	$(PYTHON) -m venv --clear $(VENV)
endif
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv-job-%/installed: | $(VENV)/installed
	rm -rf $(@D)
	PYTHON=$(BIN)/python deploy/install-python $(@D) $*
	$(@D)/bin/pip install --quiet pytest
	touch $@
