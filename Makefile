VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

# One set of build flags everywhere but under -race, so that one build cache serves all.
export CGO_ENABLED := 0
# A cache shared between checkouts replays findings under the other's paths, which no path rule matches.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

.DEFAULT_GOAL := help
.PHONY: help build image test test-unit test-e2e bench lint generate check-generated demo

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-16s %s\n", $$1, $$2}' Makefile

build: ## Build bin/skeg, a static binary
	go build -ldflags '-X skeg.dev/skeg/internal/version.Version=$(VERSION)' -o bin/skeg ./cmd/skeg

image: ## Build and push IMAGE=HOST/REPO:TAG without Docker; PLATFORMS=linux/amd64,linux/arm64 for both
	go run ./hack/mkimage -image '$(IMAGE)' -platforms '$(PLATFORMS)' -version '$(VERSION)'

test: test-unit test-e2e ## Run all tests

test-unit: ## Run the unit tests with the race detector
	@hack/test unit $(TESTFLAGS)

test-e2e: build ## Run e2e/ on a real cluster; TESTFLAGS='-run Webhook -v' picks tests
	@hack/test e2e $(TESTFLAGS)

bench: build ## Print cost and speed at scale; BENCH='fleet soak' picks parts (see hack/bench)
	@hack/bench $(BENCH)

lint: ## Lint the code, the exported API, the chart and the release files
	hack/tools golangci-lint -- golangci-lint run
	go vet ./...
	hack/lint-api
	hack/lint-release

generate: ## Regenerate the deep-copy methods, the CRD and deployment/
	hack/generate

check-generated: ## Fail if generated files or go.mod are stale
	hack/generate --check

demo: ## Watch Skeg roll out a good build and refuse a bad one
	@hack/demo

# The targets share two things that do not bear sharing: the cluster and the CPU.
.NOTPARALLEL:
