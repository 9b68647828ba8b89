version: "2"

run:
  timeout: 15m

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gochecknoglobals
    - gochecknoinits
    - gosec
    - misspell
    - noctx
    - revive
    - unparam
  settings:
    depguard:
      rules:
        # An allow list, so that no new client slips in.
        decisions-do-no-io:
          list-mode: strict
          files:
            - "**/image/*.go"
            - "**/policy/*.go"
            - "**/provider/rollout/*.go"
            - "**/internal/update/*.go"
            - "!$test"
          allow:
            - $gostd
            - github.com/Masterminds/semver/v3
            - github.com/distribution/reference
            - github.com/opencontainers/go-digest
            - github.com/robfig/cron/v3
            - k8s.io/api/
            - k8s.io/apimachinery/
            - skeg.dev/skeg/api/v1alpha1
            - skeg.dev/skeg/image
            - skeg.dev/skeg/internal/sanitize
            - skeg.dev/skeg/internal/times
            - skeg.dev/skeg/policy
            - skeg.dev/skeg/provider/rollout
        decisions-touch-no-system:
          list-mode: lax
          files:
            - "**/image/*.go"
            - "**/policy/*.go"
            - "**/provider/rollout/*.go"
            - "**/internal/update/*.go"
            - "!$test"
          deny:
            - {pkg: os, desc: "decisions take values and return values"}
            - {pkg: net$, desc: "decisions take values and return values"}
            - {pkg: net/http, desc: "decisions take values and return values"}
            - {pkg: syscall, desc: "decisions take values and return values"}
  exclusions:
    generated: strict
    rules:
      # Tests run the programs, read the files and call the servers that they set up, with made-up
      # passwords and seeded random numbers.
      - path: (_test\.go$|^e2e/)
        linters: [gosec]
        text: "G(101|204|304|404|70[234]):"

formatters:
  enable:
    - gofumpt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
