# A tag such as v0.2.0 builds and publishes everything. Started by hand, it only builds.
# The `release` environment holds CARGO_REGISTRY_TOKEN and NPM_TOKEN, and is a trusted publisher on PyPI.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  crates:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Check that every package has the tag's version
        if: github.ref_type == 'tag'
        run: scripts/version "${GITHUB_REF_NAME#v}"
      - run: scripts/package --debug

  platform:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, oldest: quay.io/pypa/manylinux2014_x86_64 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, oldest: quay.io/pypa/manylinux2014_aarch64 }
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          # GitHub's last Intel runner, which retires in August 2027.
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: actions/setup-node@v5
        with:
          node-version: "20"
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - if: runner.os == 'macOS'
        run: brew install redis
      - if: runner.os == 'Windows'
        run: python -m pip install 'maturin==1.17.*' wheel

      - run: scripts/build-release ${{ matrix.target }}

      - name: Try the command and the wheel on glibc 2.17
        if: matrix.oldest
        run: |
          docker run --rm --volume "$PWD/target:/target:ro" ${{ matrix.oldest }} sh -ec '
            /target/dist-build/weirgate validate --limit 1/s
            python3.11 -m pip install --no-index /target/dist/*.whl
            python3.11 -c "import weirgate; assert weirgate.Limiter().check().remaining == 99"'
      - name: Try the packages on Alpine
        if: endsWith(matrix.target, '-musl')
        run: |
          docker run --rm --volume "$PWD:/source:ro" --env JAVA_HOME=/usr/lib/jvm/default-jvm alpine:3.22 sh -ec '
            apk add --no-cache bash nodejs npm openjdk21-jdk openssl python3 redis
            PATH=$JAVA_HOME/bin:$PATH /source/scripts/release/exercise /source/target/dist --quick'

      # This npm package and this jar were made only to be tried.
      - run: rm target/dist/*.tgz target/dist/*.jar
      - uses: actions/upload-artifact@v4
        with:
          name: platform-${{ matrix.target }}
          if-no-files-found: error
          path: target/dist/

  # The npm package and the jar each hold every platform's library.
  bundle:
    needs: platform
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: platform-*
          merge-multiple: true
          path: target/dist
      - uses: actions/setup-node@v5
        with:
          node-version: "20"
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - run: scripts/release/bundle target/dist
      - run: cd target/dist && rm -r libraries && sha256sum weirgate* >SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: target/dist/

  # One job for each destination, so that a failed one can be run again alone.
  publish:
    if: github.event_name == 'push'
    needs: [crates, bundle]
    strategy:
      fail-fast: false
      matrix:
        to: [github, crates, npm, pypi]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: release
          path: target/dist

      - if: matrix.to == 'github'
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}

      - if: matrix.to == 'crates'
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo publish --workspace --locked
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}

      - if: matrix.to == 'npm'
        uses: actions/setup-node@v5
        with:
          node-version: "20"
          registry-url: https://registry.npmjs.org
      - if: matrix.to == 'npm'
        run: npm publish ./target/dist/weirgate-*.tgz
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}

      - if: matrix.to == 'pypi'
        run: mkdir dist && cp target/dist/*.whl dist
      - if: matrix.to == 'pypi'
        uses: pypa/gh-action-pypi-publish@release/v1
