# The chart's default image tag, so that "make image" and the chart agree.
VERSION ?= $(shell sed -n 's/^appVersion: //p' charts/crd-manager/Chart.yaml)
IMAGE ?= crd-manager
# docker, podman or buildah.
ENGINE ?= docker
PLATFORMS ?= linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64
DIST ?= dist
# A version of Go's cryptographic module, such as v1.0.0, gives a FIPS 140-3 build.
GOFIPS140 ?= off
export GOFIPS140
LDFLAGS := -s -w -X github.com/crd-manager/crd-manager/pkg/cli.stampedVersion=$(VERSION)
# With cgo, kustomize's Go plugins make the linker keep 19 MB of dead code. Releases are built without cgo.
TAGS := kustomize_disable_go_plugin_support
# The tests wait on API servers more than they compute, so a few run at once even on two cores.
TESTFLAGS ?= -parallel 8
QUICK_TESTS := ./upgrades ./manager ./ownership ./commands ./gates ./helm ./charts ./internal/...
LONG_TESTS := ./upstream ./histories ./helmpairs ./chaos ./limits ./consumers
# The program is linked once for all packages. The servers under test spend much of their time collecting garbage.
E2E := GOGC=$${GOGC:-400} CRD_MANAGER_TEST_BINARY=$${CRD_MANAGER_TEST_BINARY:-$(CURDIR)/bin/crd-manager} go -C pkg/e2e test -count 1
# The race detector makes the program ten times slower, so it gets the tests in which most runs at once.
RACE_TESTS ?= TestChaos|TestSharedConfigMap|TestPeerPolicy|TestHangingSources|TestStandbyTakesOver|TestContested|TestCallersOf|TestBlockedCRDJudges|TestWatchReports|TestRollingUpgrade|TestWebhookLetsOnly|TestBrokenRemoteSource|TestRivalNarrows
MINORS ?= 1.30 1.34 1.37
SEED ?= 1
CASES ?= 2000
FAULTS ?= 250
# etcd or kine.
STORE ?= etcd
HISTORIES ?= 500
LANES ?= 36
FUZZTIME ?= 2m
# The 31 real CRDs on which the figures in docs/performance.md are measured.
CRDS ?= $(if $(CRD_MANAGER_TEST_CRDS),$(addprefix $(CRD_MANAGER_TEST_CRDS)/releases/,cert-manager/v1.21.0 csi-addons/v0.14.0 \
	db-controller/v1.10.3 gateway-api/v1.2.0 prometheus-operator/v0.93.0 source-controller/v1.9.0))

.PHONY: help build demo dev tools test test-long test-node test-unit test-race test-matrix test-property test-histories test-artefacts fuzz chaos bench lint generate check-generated image chart dist clean

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## /{printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/crd-manager
	@test -e bin/crd-manager || echo "Building bin/crd-manager (a few minutes the first time)..."
	@go build -tags $(TAGS) -ldflags "$(LDFLAGS)" -o bin/crd-manager .

demo: build ## Show the main job on a throwaway API server named k3s
	@go -C pkg/e2e run ./demo -binary $(CURDIR)/bin/crd-manager

dev: build ## Run that API server and the manager until Ctrl-C
	@go -C pkg/e2e run ./demo -binary $(CURDIR)/bin/crd-manager -keep

tools:
	@for tool in controlplane etcd kine helm3 helm4; do scripts/tool.sh $$tool >/dev/null || exit; done

test: build tools ## Run the unit tests, and the quick ones against a real API server
	go test -count 1 ./...
	$(E2E) $(TESTFLAGS) -p 3 -timeout 30m $(QUICK_TESTS)

test-long: build tools ## Run the generated histories, injected faults, size limits, real CRDs and consumer modules
	$(E2E) $(TESTFLAGS) -p 1 -timeout 60m $(LONG_TESTS)

test-node: ## Run the charts in real pods, on a one-node cluster (Linux, as root)
	GOGC=$${GOGC:-400} TEST_NODE=1 go -C pkg/e2e test -count 1 $(TESTFLAGS) -timeout 30m $(NODEFLAGS) ./node

test-unit: ## Run the tests that need no cluster
	go test -cover ./...

test-race: ## Run the most concurrent tests with the race detector
	go test -race -count 1 ./pkg/internal/controller/... ./pkg/internal/reconcile ./pkg/internal/objects ./pkg/internal/source
	go -C pkg/e2e test -race -parallel 4 -count 1 -timeout 30m -run '$(RACE_TESTS)' $(QUICK_TESTS) ./chaos

test-matrix: build tools ## Run the API server tests on Kubernetes 1.30, 1.34 and 1.37
	for minor in $(MINORS); do \
		assets=$$(scripts/tool.sh controlplane $$minor) && echo "Kubernetes $$minor" && \
		KUBEBUILDER_ASSETS=$$assets $(E2E) -parallel 4 -timeout 60m $(QUICK_TESTS) $(LONG_TESTS) || exit; \
	done

test-property: ## Hold the judgement against the API server on many generated changes
	PROPERTY_CASES=$(CASES) PROPERTY_SEED=$(SEED) go -C pkg/e2e test -parallel 4 -count 1 -timeout 0 -v -run TestJudgement ./histories

test-histories: ## Take generated CRDs through their releases while clients write, and lose no value
	GOGC=300 HISTORY_COUNT=$(HISTORIES) HISTORY_SEED=$(SEED) HISTORY_LANES=$(LANES) go -C pkg/e2e test -count 1 -timeout 0 -v -run TestHistories ./histories

test-artefacts: ## Build the image (buildah, as root), dist and go install, and run each
	TEST_ARTEFACTS=1 go -C pkg/e2e test -count 1 -timeout 60m -v -run TestArtefacts ./consumers

fuzz: ## Fuzz the comparison and the source loader
	go test -run '^$$' -fuzz FuzzCompare -fuzztime $(FUZZTIME) ./pkg/internal/schema/compat
	go test -run '^$$' -fuzz FuzzLoad -fuzztime $(FUZZTIME) ./pkg/internal/source/manifest

chaos: ## Check the five promises under injected faults
	CHAOS_STORE=$(STORE) CHAOS_FAULTS=$(FAULTS) CHAOS_SEED=$(SEED) go -C pkg/e2e test -count 1 -timeout 0 -v -run TestChaos ./chaos

bench: build ## Measure the binary beside its peers; CRDS is a folder, or several
	@go -C pkg/e2e run ./bench -binary $(CURDIR)/bin/crd-manager $(BENCHFLAGS) $(abspath $(CRDS))

lint: ## Run the compiler, go vet and golangci-lint, on tests too, and actionlint
	"$$(scripts/tool.sh actionlint)"
	go build ./...
	go vet ./...
	"$$(scripts/tool.sh golangci-lint)" run ./...
	for module in pkg/e2e scripts/consumers/*/; do (cd $$module && go vet ./... && "$$($(CURDIR)/scripts/tool.sh golangci-lint)" run ./...) || exit; done

generate: ## Write the generated code, manifests and docs
	scripts/generate.sh

check-generated: ## Fail if a generated file is out of date
	scripts/generate.sh --check

image: ## Build the image IMAGE:VERSION; IMAGEFLAGS can add --platform or --push
	$(ENGINE) build --build-arg VERSION=$(VERSION) --build-arg GOFIPS140=$(GOFIPS140) --tag $(IMAGE):$(VERSION) $(IMAGEFLAGS) .

chart: ## Write the chart archive and the add-on manifest for IMAGE:VERSION to DIST
	mkdir -p "$(DIST)"
	copy=$$(mktemp -d) && trap 'rm -r "$$copy"' EXIT && cp -R charts/crd-manager/. "$$copy" && \
	  sed -e '/^image:/,/^[a-z]/s|^  repository: .*|  repository: "$(IMAGE)"|' -e '/^image:/,/^[a-z]/s|^  tag: .*|  tag: "$(VERSION)"|' \
	    charts/crd-manager/values.yaml >"$$copy/values.yaml" && \
	  "$$(scripts/tool.sh helm4)" package "$$copy" --version $(VERSION:v%=%) --app-version $(VERSION) --destination "$(DIST)"
	scripts/addon.sh --set-string image.repository=$(IMAGE),image.tag=$(VERSION) >"$(DIST)/crd-manager.yaml"

# A snapshot needs no tag and publishes nothing. GoReleaser takes no variable in its targets, so sed writes them.
# Whatever else is put into bin/dist/extra under a name crd-manager* is summed and shipped too.
dist: ## Build the binaries for PLATFORMS, their SBOMs and Helm plugins, the chart, the add-on and checksums in DIST
	rm -rf bin/dist
	$(MAKE) --no-print-directory chart DIST=bin/dist/extra
	sed 's/^version: .*/version: $(VERSION:v%=%)/' scripts/helm-plugin.yaml >bin/dist/plugin.yaml
	syft=$$(scripts/tool.sh syft) && goreleaser=$$(scripts/tool.sh goreleaser) && \
	  sed "s/go_first_class/$$(echo $(PLATFORMS) | tr -s '/ ,' '_,,')/" .goreleaser.yaml | \
	  PATH="$${syft%/*}:$$PATH" VERSION=$(VERSION) LDFLAGS="$(LDFLAGS)" "$$goreleaser" release --snapshot --config -
	mkdir -p "$(DIST)"
	rm -f "$(DIST)"/crd-manager*
	mv bin/dist/*/crd-manager* bin/dist/goreleaser/SHA256SUMS "$(DIST)"

clean: ## Remove what was built
	rm -rf bin dist
