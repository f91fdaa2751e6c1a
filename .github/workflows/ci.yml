name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: debian:12
      options: --privileged # The tests make network and mount namespaces.
    steps:
      - run: apt-get update && apt-get install --yes bzip2 ca-certificates git make
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
        env:
          CUDA: "OFF" # This image has no CUDA toolkit. Drop the line on one that has.
