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

  macos:
    runs-on: macos-26 # Its libc++ is the first with std::jthread.
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make
      - name: Train, resume to the same bits, and sample
        run: |
          cat docs/*.md >text.txt
          make quickstart TEXT=text.txt
          build/gptsmith train --config runs/quickstart/run/config.toml --out again --stop-at 10
          build/gptsmith train --out again --resume
          cmp runs/quickstart/run/latest/model.safetensors again/latest/model.safetensors
