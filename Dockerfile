# Any image with Python 3.11 or later as python3, with its venv module.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ARG PIP_INDEX_URL
ENV PATH=/opt/olm-gc/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
RUN python3 -m venv /opt/olm-gc
COPY requirements/runtime.txt requirements/build.txt requirements/
# The optional secret is a CA bundle, for a package mirror or a proxy that inspects TLS.
RUN --mount=type=secret,id=ca-bundle \
    if [ -s /run/secrets/ca-bundle ]; then export PIP_CERT=/run/secrets/ca-bundle; fi \
    && pip install --no-compile --require-hashes -r requirements/runtime.txt -r requirements/build.txt
COPY pyproject.toml README.md ./
COPY gc gc
RUN pip install --no-compile --no-deps --no-index --no-build-isolation . \
    && pip uninstall --yes uv_build setuptools pip \
    # Bytecode that is checked against timestamps goes stale when a builder rewrites them.
    && python3 -m compileall -q -f -j 0 --invalidation-mode unchecked-hash /opt/olm-gc/lib

FROM ${BASE}
LABEL org.opencontainers.image.title="olm-gc" \
      org.opencontainers.image.description="A garbage collector for what Kubernetes operators leave behind"
# Slim bases ship no bytecode, and on a read-only root Python would compile it again at every start.
RUN python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash -x '/(tests?|site-packages)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/olm-gc /opt/olm-gc
# OpenShift picks a UID that has no home.
ENV PATH=/opt/olm-gc/bin:$PATH HOME=/tmp PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# Only a number lets the kubelet check runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["olm-gc"]
CMD ["--help"]
