version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, lll, misspell, nolintlint, revive, testifylint, unconvert, usestdlibvars]
  settings:
    lll: {line-length: 140}
    errcheck:
      # Closing what was only read cannot lose anything.
      exclude-functions: ["(io.Closer).Close", "(*os.File).Close", "(io/fs.File).Close", "(*os.Root).Close", "(*github.com/fsnotify/fsnotify.Watcher).Close"]
  exclusions:
    generated: strict
    rules:
      # A marker cannot be wrapped.
      - {linters: [lll], source: '// \+kubebuilder:'}
      # wrangler's generator owns doc.go in these packages.
      - {path: pkg/apis/, text: package-comments}
      # These helpers are exported only so that every package of tests can call them.
      - {path: internal/world/, text: "^exported: exported "}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/crd-manager/crd-manager]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
