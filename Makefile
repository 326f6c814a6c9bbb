VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X github.com/crd-manager/crd-manager/pkg/cli.stampedVersion=$(VERSION)
# The tests wait on API servers more than they compute, so a few run at once even on two cores.
TESTFLAGS ?= -race -parallel 4

.PHONY: help build demo dev test lint generate check-generated clean

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## /{printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/crd-manager
	@echo "Building bin/crd-manager (a few minutes the first time)..."
	@go build -ldflags "$(LDFLAGS)" -o bin/crd-manager .

demo: build ## Show the main job on a throwaway API server
	@go run ./pkg/e2e/demo

dev: build ## Run that API server and the manager until Ctrl-C
	@go run ./pkg/e2e/demo -keep

test: ## Run all tests, against a real API server
	@scripts/tool.sh controlplane >/dev/null
	go test $(TESTFLAGS) -count 1 -timeout 60m ./...

lint: ## Run the compiler, go vet and golangci-lint, on tests too
	go build ./...
	go vet ./...
	"$$(scripts/tool.sh golangci-lint)" run ./...

generate: ## Write the generated code, manifests and docs
	scripts/generate.sh

check-generated: ## Fail if a generated file is out of date
	scripts/generate.sh --check

clean: ## Remove what was built
	rm -rf bin dist
