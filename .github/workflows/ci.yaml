name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # The API check and the upgrade test take the latest release from history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
      - uses: mamba-org/setup-micromamba@v2
      # The test cluster needs root.
      - name: Check, lint and test
        run: |
          sudo git config --system --add safe.directory "$PWD"
          sudo env "PATH=$PATH" CI=true .ci/run

  dockerfile:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the image and run it
        run: |
          docker build --build-arg VERSION=from-ci --tag skeg .
          docker run --rm --read-only --network none skeg --version | grep from-ci
