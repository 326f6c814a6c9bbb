#!/usr/bin/env bash
# Prints docs/commands.md, from the program's own help.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT
go build -o "$build/crd-manager" .

cat <<'INTRO'
# Commands

Generated from `--help` by `make generate`.

| exit code | meaning |
|---|---|
| 0 | success |
| 1 | not ready, blocked or unsafe |
| 2 | bad usage, bad input, or no way to find out |

The flags in the first listing go with every command, and each has a `CRD_MANAGER_*` variable.

```text
INTRO
"$build/crd-manager" --help
echo '```'
for command in $("$build/crd-manager" __complete "" 2>/dev/null | cut -sf1 | grep -vx help); do
  if [ "$command" = helm ]; then command="helm upgrade"; fi
  read -ra words <<<"$command"
  printf '\n## %s\n\n```text\n' "$command"
  "$build/crd-manager" "${words[@]}" --help | sed '/^Global Flags:/,$d' | sed '${/^$/d}'
  echo '```'
done
