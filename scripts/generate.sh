#!/usr/bin/env bash
# Writes every generated file. With --check, fails if that changes any.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

checksums() {
  git ls-files -z --cached --others --exclude-standard | sort -zu | xargs -0 git hash-object --
}

if [ "${1:-}" = --check ]; then before=$(checksums); fi

go run ./scripts/codegen
go tool controller-gen crd paths=./pkg/apis/... output:crd:dir=crds
for module in . pkg/e2e scripts/consumers/*/; do go -C "$module" mod tidy; done
scripts/addon.sh >charts/addon/crd-manager.yaml
scripts/reference.sh >docs/commands.md

if [ "${1:-}" = --check ] && [ "$before" != "$(checksums)" ]; then
  git status --short >&2
  echo 'Generated files were out of date. They have been written; commit them.' >&2
  exit 1
fi
