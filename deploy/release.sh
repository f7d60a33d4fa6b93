#!/bin/sh
# Build a release's wheel, chart and their SBOM into dist/. Usage: release.sh TAG IMAGE, from the repository's
# root. IMAGE is the repository that the packaged chart will name. Needs uv, helm and syft.
set -eu
tag=$1
image=$2
chart=deploy/helm/olm-gc

for version in "$(sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)" "$(sed -n 's/^version: //p' $chart/Chart.yaml)"; do
    [ "$tag" = "v$version" ] || { echo "the tag is $tag, but the source says $version; make them agree" >&2; exit 1; }
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
uv build --wheel --build-constraints requirements/build.txt --require-hashes --out-dir dist

cp -R $chart "$work/chart"
sed "s|^  repository: .*|  repository: $image|" $chart/values.yaml >"$work/chart/values.yaml"
helm package "$work/chart" --destination dist

# The SBOM describes the wheel as installed with its pinned dependencies, which also shows that it runs.
uv venv --quiet "$work/venv"
uv pip install --quiet --python "$work/venv" --require-hashes -r requirements/runtime.txt
uv pip install --quiet --python "$work/venv" --no-deps "dist/olm_gc-$version-py3-none-any.whl"
"$work/venv/bin/olm-gc" --version
SYFT_CHECK_FOR_APP_UPDATE=false syft scan --quiet "dir:$work/venv" --source-name olm-gc --source-version "$version" \
    --output "spdx-json=dist/olm-gc-$version.spdx.json"

cd dist
sha256sum -- *"-$version"[-.]* >SHA256SUMS
