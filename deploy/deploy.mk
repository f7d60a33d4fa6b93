VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
IMAGE ?= localhost/olm-gc:$(VERSION)
LOCAL_BASE := localhost/olm-gc-base
BASE ?= $(LOCAL_BASE)
CA_BUNDLE ?= $(PIP_CERT)

KUBERNETES ?= 1.25 1.29
TAG ?= v$(VERSION)
IMAGE_REPOSITORY ?= olm-gc
TOOL = $$($(BIN)/python -c 'from olm_gc.demo import programs; print(programs.find({"$(1)": "$(2)"}))')

.PHONY: manifests image older dist workflows

older: $(READY)  ## Install, reap and purge on older Kubernetes; KUBERNETES="1.25 1.29" chooses which
	OLDER_KUBERNETES="$(KUBERNETES)" $(BIN)/pytest tests/deploy/test_older_kubernetes.py $(ARGS)

dist: $(READY)  ## Build a release's wheel, chart and SBOM into dist/
	PATH="$(CURDIR)/$(BIN):$(call TOOL,helm,kubernetes-helm):$(call TOOL,syft,syft):$$PATH" \
		deploy/release.sh '$(TAG)' '$(IMAGE_REPOSITORY)'

workflows: $(READY)  ## Check the GitHub workflows with actionlint
	$(call TOOL,actionlint,actionlint)/actionlint

manifests: $(READY)  ## Derive the chart's RBAC and schema from the code, and render deploy/report and deploy/reap
	$(BIN)/python -m deploy.render

# These defaults need no daemon and no kernel support for overlays.
image: export STORAGE_DRIVER ?= vfs
image: export BUILDAH_ISOLATION ?= chroot
image:  ## Build the image with buildah and run it; without BASE, over a base made with debootstrap
	$(if $(filter $(LOCAL_BASE),$(BASE)),deploy/image/local-base.sh $(BASE))
	buildah build --build-arg BASE=$(BASE) --tag $(IMAGE) \
		$(if $(PIP_INDEX_URL),--build-arg PIP_INDEX_URL) \
		$(if $(CA_BUNDLE),--secret 'id=ca-bundle$(COMMA)src=$(CA_BUNDLE)') .
	deploy/image/check.sh $(IMAGE)

COMMA := ,
