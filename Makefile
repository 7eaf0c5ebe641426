PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/installed
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/conda/bin:$(PATH)

# Test targets take TESTS (files and pytest options); benchmarks take ARGS.
SELECT = $(if $(filter tests/%,$(TESTS)),,$(1)) $(TESTS)

ENGINE ?= docker
REGISTRY ?= localhost
TAG ?= $(shell sed -n 's/^appVersion: "\(.*\)"/\1/p' charts/pillion/Chart.yaml)
IMAGES := webhook runtime

.PHONY: demo test lint test-apiserver test-cluster test-long test-images \
	conformance bench fuzz images push

demo: $(VENV)
	@$(BIN)/pillion demo

test: $(VENV)
	$(BIN)/pytest -n 2 -m "not long" --ignore tests/cluster --ignore tests/apiserver $(TESTS)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-apiserver: $(VENV)
	$(BIN)/pytest -m "not long" $(call SELECT,tests/apiserver)

test-cluster: $(VENV) test-images
	scripts/sandbox $(BIN)/pytest -m "not long" $(call SELECT,tests/cluster)

test-long: $(VENV) test-images
	scripts/sandbox $(BIN)/pytest -m long $(TESTS)

test-images:
	scripts/build-test-images

conformance: $(VENV)
	tests/interop/install.sh
	$(BIN)/pytest -q tests/interop/test_conformance.py

bench: $(VENV)
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: $(VENV)
	$(BIN)/python -m benchmarks.fuzz $(ARGS)

images: $(IMAGES:%=image-%)

image-%:
	$(ENGINE) build --file Dockerfile.$* --tag $(REGISTRY)/pillion-$*:$(TAG) \
		$(PLATFORM:%=--platform %) $(BASE_IMAGE:%=--build-arg BASE_IMAGE=%) $(BUILD_FLAGS) .

push: $(IMAGES:%=push-%)
	@echo "Now run: helm install pillion charts/pillion --namespace pillion-system --create-namespace" \
		$(foreach image,$(IMAGES),"--set $(image).image.repository=$(REGISTRY)/pillion-$(image)" \
		"--set-string $(image).image.tag=$(TAG)")

push-%: image-%
	$(ENGINE) push $(PUSH_FLAGS) $(REGISTRY)/pillion-$*:$(TAG)

$(VENV): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Pillion needs Python 3.11 or later. Name one, as in PYTHON=python3.13."; exit 1; }
	@echo "Installing Pillion and its tools in .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
