# Run this by "make dist", which sets VERSION and LDFLAGS, and puts PLATFORMS into the targets.
version: 2
project_name: crd-manager
# GoReleaser empties its folder, so that is never the DIST that a user names.
dist: bin/dist/goreleaser

snapshot:
  version_template: '{{ trimprefix .Env.VERSION "v" }}'

builds:
  - binary: crd-manager-{{ .Os }}-{{ .Arch }}
    no_unique_dist_dir: true
    targets: [go_first_class]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["{{ .Env.LDFLAGS }}"]

archives:
  - id: binaries
    formats: [binary]
    name_template: "{{ .Binary }}"
  - id: helm-plugin
    formats: [tar.gz]
    name_template: "crd-manager-helm-plugin-{{ .Os }}-{{ .Arch }}"
    wrap_in_directory: crds
    files:
      - LICENSE
      - {src: bin/dist/plugin.yaml, strip_parent: true}

sboms:
  - artifacts: binary
    documents: ["{{ .ArtifactName }}.spdx.json"]
    args: [$artifact, --source-version, "{{ .Env.VERSION }}", --output, spdx-json=$document]
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: SHA256SUMS
  extra_files:
    - glob: bin/dist/extra/crd-manager*

# The workflow publishes, in jobs that have the rights for it.
release:
  disable: true
