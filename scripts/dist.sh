#!/usr/bin/env bash
# Fills dist/ with the binaries, the chart archive, the add-on manifest and their checksums.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
: "${VERSION:?run this through make dist}" "${LDFLAGS:?}" "${IMAGE:?}" "${PLATFORMS:?}" "${DIST:?}"

mkdir -p "$DIST"
rm -f "$DIST"/crd-manager*
for platform in ${PLATFORMS//,/ }; do
  echo "Building for $platform..."
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} \
    go build -trimpath -ldflags "$LDFLAGS" -o "$DIST/crd-manager-${platform/\//-}" .
done
"$(scripts/tool.sh helm4)" package charts/crd-manager --version "${VERSION#v}" --app-version "$VERSION" --destination "$DIST"
scripts/addon.sh --set-string "image.repository=$IMAGE" --set-string "image.tag=$VERSION" >"$DIST/crd-manager.yaml"
(cd "$DIST" && sha256sum crd-manager* >SHA256SUMS)
