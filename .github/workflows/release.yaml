name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions: {}

defaults:
  run:
    # Named, the shell also fails when the first command of a pipe does.
    shell: bash

env:
  VERSION: ${{ github.ref_name }}

jobs:
  dist:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      image: ${{ steps.dist.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          # The newest patch, as in the Dockerfile.
          go-version: "1.26"
          check-latest: true
          # Other workflows could write to a cache.
          cache: false
      - id: dist
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          make dist IMAGE="$image"
          echo "image=$image" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  push:
    needs: dist
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
      id-token: write # for cosign's certificate
    env:
      IMAGE: ${{ needs.dist.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - uses: sigstore/cosign-installer@v4.0.0
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Push and sign the image
        run: |
          docker buildx create --use
          make image ENGINE="docker buildx" IMAGEFLAGS="--platform linux/amd64,linux/arm64 --push --metadata-file image.json \
            --label org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          digest=$(jq --exit-status --raw-output '."containerimage.digest"' image.json)
          cosign sign --yes --recursive "$IMAGE@$digest"
      - name: Push and sign the chart
        run: |
          charts=${IMAGE%/*}/charts
          helm push "dist/crd-manager-${VERSION#v}.tgz" "oci://$charts" 2>&1 | tee chart.log
          digest=$(grep --only-matching --max-count 1 'sha256:[0-9a-f]*' chart.log)
          cosign sign --yes "$charts/crd-manager@$digest"
      - name: Sign the checksums
        run: cosign sign-blob --yes --bundle SHA256SUMS.sigstore.json dist/SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: signature
          path: SHA256SUMS.sigstore.json
          if-no-files-found: error

  release:
    needs: push
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: "{dist,signature}"
          merge-multiple: true
          path: dist
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          gh release create "$VERSION" dist/* --verify-tag --prerelease="$PRERELEASE" \
            --notes "See the [changelog]($GITHUB_SERVER_URL/$GH_REPO/blob/$VERSION/docs/changelog.md) before you upgrade."
