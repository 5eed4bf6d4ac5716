PYTHON ?= python3
BIN := .venv/bin
NEWEST := .venv-newest
KUBERNETES := $(CURDIR)/.tools-kubernetes
PINS := infra/requirements.txt
INSTALL := install --disable-pip-version-check --quiet --editable ".[dev]"

.PHONY: install demo test test-newest test-deployment lint

install: .venv/installed

demo: install
	$(BIN)/memscan demo

test: install
	$(BIN)/pytest

# What `pip install` gives a user today: the newest versions that the package's ranges allow.
test-newest:
	$(PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/pip $(INSTALL) --upgrade --upgrade-strategy eager
	$(NEWEST)/bin/pytest

# What CI has no time for: each way to install, the image, a Kubernetes API server and longer runs on a cluster.
# It needs root, micromamba, Debian's buildah and mmdebstrap, and 40 GB of disk.
test-deployment: install
	[ -d $(KUBERNETES) ] || micromamba create -y -q -p $(KUBERNETES) -c conda-forge etcd kubernetes-server kubernetes-client
	PATH="$$PATH:$(KUBERNETES)/bin" PYTHON=$(PYTHON) $(BIN)/pytest tests/deployment

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The container image's versions, so that a library's new release can't change a checkout's results.
.venv/installed: pyproject.toml $(PINS)
	$(PYTHON) -m venv .venv
	$(BIN)/pip $(INSTALL) --constraint $(PINS)
	touch $@
