version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nolintlint, revive, testifylint, unconvert, usestdlibvars]
  settings:
    errcheck:
      # Closing what was only read cannot lose anything.
      exclude-functions: ["(io.Closer).Close", "(*os.File).Close", "(io/fs.File).Close", "(*os.Root).Close", "(*github.com/fsnotify/fsnotify.Watcher).Close"]
  exclusions:
    generated: strict
    rules:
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
