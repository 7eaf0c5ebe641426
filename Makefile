PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/installed
# The images' Python, which .venv need not have.
PYTHON_313 ?= .tools/python/bin/python3.13
VENV_313 := .tools/venv-3.13
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/conda/bin:$(PATH)

# Test targets take TESTS (files and pytest options); benchmarks take ARGS.
SELECT = $(if $(filter tests/%,$(TESTS)),,$(1)) $(TESTS)

# Makes the target's folder a virtual environment of that Python, with Pillion and its tools.
INSTALL = $(1) -m venv $(@D) && $(@D)/bin/pip install --quiet --disable-pip-version-check \
	--constraint constraints.txt --editable '.[dev]' && touch $@

ENGINE ?= docker
REGISTRY ?= localhost
TAG ?= $(shell sed -n 's/^appVersion: "\(.*\)"/\1/p' charts/pillion/Chart.yaml)
IMAGES := webhook runtime runner

.PHONY: demo test test-3.13 lint test-apiserver test-cluster test-long test-images \
	previous-images conformance bench soak fuzz images push

demo: $(VENV)
	@$(BIN)/pillion demo

test: $(VENV)
	$(BIN)/pytest -n 2 --dist worksteal -m "not long" \
		--ignore tests/cluster --ignore tests/apiserver $(TESTS)

# The unit tests of what runs in the images, and those of private CAs.
UNITS := $(addprefix tests/,agent/test_private_ca.py controller/oauth/test_networks.py \
	controller/render core kube proxy/calls proxy/policy proxy/rules \
	proxy/servers/test_network.py webhook)
test-3.13: $(VENV_313)/installed
	$(VENV_313)/bin/pytest -n 2 -m "not long" $(call SELECT,$(UNITS))

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-apiserver: $(VENV)
	tests/oidc/install.sh
	$(BIN)/pytest -m "not long" $(call SELECT,tests/apiserver)

test-cluster: $(VENV) test-images
	tests/bridge/install.sh
	tests/cluster/install.sh
	tests/oidc/install.sh
	scripts/sandbox $(BIN)/pytest -m "not long" $(call SELECT,tests/cluster)

test-long: $(VENV) test-images previous-images
	tests/bridge/install.sh
	tests/cluster/install.sh
	tests/oidc/install.sh
	tests/models/llama/install.sh
	scripts/sandbox $(BIN)/pytest -m long $(TESTS)

test-images:
	scripts/build-test-images

# After test-images, which makes the base that both share.
previous-images: test-images
	scripts/build-test-images previous

conformance: $(VENV)
	tests/interop/install.sh
	$(BIN)/pytest -q tests/interop/test_conformance.py

# On the images' Python, because the interpreter is most of a call's cost.
bench: $(VENV_313)/installed
	$(VENV_313)/bin/python -m benchmarks $(ARGS)

soak: $(VENV)
	$(BIN)/python -m benchmarks.soak $(ARGS)

fuzz: $(VENV)
	$(BIN)/python -m benchmarks.fuzz $(ARGS)

images: $(IMAGES:%=image-%)

image-%:
	$(ENGINE) build --file Dockerfile.$* --tag $(REGISTRY)/pillion-$*:$(TAG) \
		$(PLATFORM:%=--platform %) $(BASE_IMAGE:%=--build-arg BASE_IMAGE=%) \
		$(if $(filter runner,$*),$(NODE_IMAGE:%=--build-arg NODE_IMAGE=%)) $(BUILD_FLAGS) .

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
	@$(call INSTALL,$(PYTHON))

$(VENV_313)/installed: pyproject.toml constraints.txt
	@$(PYTHON_313) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 13))' || \
		{ echo "Run scripts/install-tools python, or name a 3.13, as in PYTHON_313=python3.13."; exit 1; }
	@$(call INSTALL,$(PYTHON_313))
