#!/bin/sh
# Run a built image as a Pod would, and fail unless it works.
# Usage: check.sh IMAGE, from the repository's root. Needs buildah.
set -eu

container=$(buildah from --pull-never "$1")
trap 'buildah rm "$container" >/dev/null' EXIT

buildah run "$container" -- olm-gc --version
buildah run "$container" -- sh -c 'test "$(id -u)" -ne 0'

# As on OpenShift: any UID, in group 0.
run() { buildah run --user 1000680000:0 "$container" -- "$@"; }

run python3 -c '
import os, sys
import kubernetes_asyncio.client, olm_gc.cli.main, olm_gc.worker.main

cached = list(filter(None, (getattr(module, "__cached__", None) for module in list(sys.modules.values()))))
if missing := [path for path in cached if not os.path.exists(path)]:
    sys.exit(f"no bytecode: {missing}")
print(len(cached), "modules load from bytecode")
'

# Status 4 means that it found the recorded orphans.
run sh -c 'olm-gc sweep --dry-run --fail-on-orphans --from-file - >/dev/null; test $? -eq 4' \
    <tests/cases/finalizer-removed/after.json

written=$(find "$(buildah mount "$container")" -xdev -type f \( -uid 65532 -o -uid 1000680000 \))
[ -z "$written" ] || { echo "a read-only root would refuse: $written" >&2; exit 1; }
echo "$1 works"
