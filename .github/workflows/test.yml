name: test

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
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        node: [20, 24, 26]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      # etcd, Kubernetes and Helm, which the tests fetch.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/podgate
          key: programs-${{ runner.os }}-${{ hashFiles('deploy/sandbox/programs/catalog.ts') }}
      - run: make test
      - run: make test-slow test-package

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      # Ubuntu keeps user namespaces from other users.
      - run: sudo env "PATH=$PATH" make test-image

  e2e:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      - run: sudo env "PATH=$PATH" make test-e2e
