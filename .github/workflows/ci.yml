name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - name: Allow the user namespaces that bubblewrap needs
        if: runner.os == 'Linux'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Lint, test and soak
        if: runner.os == 'Linux'
        run: .ci/run
      - name: Test
        if: runner.os == 'macOS'
        run: scripts/test

  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: cargo build --locked --release
      # An artifact loses its files' permissions, and an archive keeps them.
      - run: tar -czf herdr-subagents.tar.gz -C target/release herdr-subagents
      - uses: actions/upload-artifact@v4
        with:
          name: herdr-subagents-${{ runner.os }}-${{ runner.arch }}
          path: herdr-subagents.tar.gz
