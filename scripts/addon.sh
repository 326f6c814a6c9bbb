#!/usr/bin/env bash
# Prints the k3s/rke2 add-on manifest. Arguments go to "helm template", such as --set image.tag=v1.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cat <<'HEADER'
# crd-manager as a k3s or rke2 add-on, for Kubernetes 1.30 and later. Set the image, and copy this
# file to /var/lib/rancher/k3s/server/manifests/ or /var/lib/rancher/rke2/server/manifests/.
# Generated from the chart by scripts/addon.sh.
HEADER
"$(scripts/tool.sh helm4)" template crd-manager charts/crd-manager --namespace kube-system --kube-version 1.30.0 \
  --values charts/addon/values.yaml "$@" | sed -e '/^# Source: /d' -e '/^$/d'
