name: Release

# It takes the registry from the repository's settings:
#   the variable REGISTRY, as in registry.example.com/platform. Without it, this repository's own packages.
#   the variable REGISTRY_USERNAME and the secret REGISTRY_PASSWORD, for any registry but GitHub's.
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: .ci/run

  release:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
      # cosign signs as this workflow, so there is no key to keep.
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Choose the registry
        id: registry
        env:
          REGISTRY: ${{ vars.REGISTRY || format('ghcr.io/{0}', github.repository_owner) }}
        run: |
          {
            echo "path=${REGISTRY,,}"
            echo "host=${REGISTRY%%/*}"
            echo "version=${GITHUB_REF_NAME#v}"
          } >>"$GITHUB_OUTPUT"
      - name: Build the wheel, the chart and the SBOM
        env:
          IMAGE: ${{ steps.registry.outputs.path }}/olm-gc
        run: make dist TAG="$GITHUB_REF_NAME" IMAGE_REPOSITORY="$IMAGE"
      - uses: sigstore/cosign-installer@v3
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ steps.registry.outputs.host }}
          username: ${{ vars.REGISTRY_USERNAME || github.actor }}
          # This repository's token goes to no other registry.
          password: ${{ secrets.REGISTRY_PASSWORD || (steps.registry.outputs.host == 'ghcr.io' && github.token) || '' }}
      - name: Build and push the image, with its own SBOM
        id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ steps.registry.outputs.path }}/olm-gc:${{ steps.registry.outputs.version }}
          sbom: true
          provenance: mode=max
          push: true
      - name: Push the chart
        id: chart
        # Naming the shell turns on pipefail.
        shell: bash
        env:
          CHARTS: oci://${{ steps.registry.outputs.path }}/charts
        run: |
          helm push dist/olm-gc-*.tgz "$CHARTS" 2>&1 | tee "$RUNNER_TEMP/pushed"
          digest=$(grep -o 'sha256:[0-9a-f]\{64\}' "$RUNNER_TEMP/pushed")
          echo "digest=$digest" >>"$GITHUB_OUTPUT"
      # By digest, since a tag could move between the push and the signing.
      - name: Sign the image and the chart, and verify both
        env:
          IMAGE: ${{ steps.registry.outputs.path }}/olm-gc@${{ steps.image.outputs.digest }}
          CHART: ${{ steps.registry.outputs.path }}/charts/olm-gc@${{ steps.chart.outputs.digest }}
        run: |
          for artifact in "$IMAGE" "$CHART"; do
            cosign sign --yes --recursive "$artifact"
            cosign verify "$artifact" --certificate-identity "$GITHUB_SERVER_URL/$GITHUB_WORKFLOW_REF" \
              --certificate-oidc-issuer https://token.actions.githubusercontent.com
          done
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file CHANGELOG.md
