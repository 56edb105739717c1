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
  CARGO_PROFILE_RELEASE_STRIP: symbols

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

  native:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest runners, so that the builds need no newer C library than theirs.
          - { platform: linux-x64, runner: ubuntu-22.04 }
          - { platform: linux-arm64, runner: ubuntu-22.04-arm }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64, runner: windows-2022 }
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: actions/setup-node@v5
        with:
          node-version: "20"
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Build the command, and try it
        run: |
          cargo build --release --locked
          target/release/weirgate validate --limit 1/s
          name=weirgate-$PLATFORM
          mkdir dist "$name"
          cp LICENSE-* README.md "$name"
          if [ "$RUNNER_OS" = Windows ]; then
            cp target/release/weirgate.exe "$name" && 7z a "dist/$name.zip" "$name"
          else
            cp target/release/weirgate "$name" && tar -czf "dist/$name.tar.gz" "$name"
          fi

      - name: Build the Node library, and try it
        working-directory: bindings/node
        run: |
          node scripts/build.mjs --release --locked --package weirgate-node
          node -e "new (require('.').Limiter)().check().then(({ remaining }) => process.exit(remaining === 99 ? 0 : 1))"

      - name: Build the Java library
        run: bindings/java/build-native --release --locked --package weirgate-java

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          working-directory: bindings/python
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          manylinux: "2_28"
          args: --release --locked --out ../../dist
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          python -c "import weirgate; assert weirgate.Limiter('5/s').check('ann').remaining == 4"

      - uses: actions/upload-artifact@v4
        with:
          name: native-${{ matrix.platform }}
          if-no-files-found: error
          path: |
            dist/
            bindings/node/prebuilds/
            bindings/java/prebuilds/

  # The npm package and the jar each hold every platform's library.
  bundle:
    needs: native
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: native-*
          merge-multiple: true
      - uses: actions/setup-node@v5
        with:
          node-version: "20"
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - run: cp LICENSE-* bindings/node && npm pack ./bindings/node --pack-destination dist
      - run: |
          mvn --batch-mode --file bindings/java package -DskipTests
          cp bindings/java/target/weirgate-*.jar dist
      - run: cd dist && sha256sum weirgate* >SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist/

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
