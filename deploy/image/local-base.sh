#!/bin/sh
# Make a Debian base image with Python from packages alone, for a machine that reaches no image registry.
# Usage: local-base.sh NAME. Needs root, debootstrap and buildah.
set -eu
name=$1

buildah inspect --type image "$name" >/dev/null 2>&1 && exit 0

container=$(buildah from scratch)
trap 'buildah rm "$container" >/dev/null' EXIT
root=$(buildah mount "$container")
debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates \
    "${DEBIAN_SUITE:-bookworm}" "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
rm -rf "$root"/var/cache/apt/* "$root"/var/lib/apt/lists/* "$root"/usr/share/doc "$root"/usr/share/man \
    "$root"/usr/share/locale
# Like the official Python images, it has no bytecode, so a build over it proves that the Dockerfile adds that.
find "$root/usr/lib" -name __pycache__ -prune -exec rm -rf {} +
buildah commit --quiet "$container" "$name"
