IMAGE ?= localhost/olm-gc:$(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
LOCAL_BASE := localhost/olm-gc-base
BASE ?= $(LOCAL_BASE)
CA_BUNDLE ?= $(PIP_CERT)

.PHONY: manifests image

manifests: $(READY)  ## Derive the chart's RBAC from the code, and render deploy/report and deploy/reap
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
