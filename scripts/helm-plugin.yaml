# "make dist" fills in the version. Helm 4 reads this form too.
name: crds
version: 0.0.0
usage: Upgrade a release and its CRDs, with no value lost
description: Runs "helm upgrade" through crd-manager, as "helm crds upgrade".
platformCommand:
  - {os: linux, arch: amd64, command: "${HELM_PLUGIN_DIR}/crd-manager-linux-amd64", args: [helm]}
  - {os: linux, arch: arm64, command: "${HELM_PLUGIN_DIR}/crd-manager-linux-arm64", args: [helm]}
  - {os: darwin, arch: amd64, command: "${HELM_PLUGIN_DIR}/crd-manager-darwin-amd64", args: [helm]}
  - {os: darwin, arch: arm64, command: "${HELM_PLUGIN_DIR}/crd-manager-darwin-arm64", args: [helm]}
  - {os: windows, arch: amd64, command: "${HELM_PLUGIN_DIR}/crd-manager-windows-amd64.exe", args: [helm]}
  - {os: windows, arch: arm64, command: "${HELM_PLUGIN_DIR}/crd-manager-windows-arm64.exe", args: [helm]}
