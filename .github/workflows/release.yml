# A tag such as v0.2.0 makes a draft release with wheels and archives. No registry gets anything.
name: release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  MATURIN_VERSION: v1.17.3
  RUST_VERSION: 1.95.0

defaults:
  run:
    shell: bash

jobs:
  source:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Check that the tag matches the version
        run: |
          version=$(cargo metadata --no-deps --format-version 1 |
            jq --raw-output '.packages[] | select(.name == "evalkit") | .version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::the tag is $GITHUB_REF_NAME, but Cargo.toml has the version $version"
            exit 1
          fi
      - uses: PyO3/maturin-action@v1.51.0
        with:
          maturin-version: ${{ env.MATURIN_VERSION }}
          rust-toolchain: ${{ env.RUST_VERSION }}
          command: sdist
          args: --manifest-path evalkit/Cargo.toml --out dist
      - uses: actions/upload-artifact@v7
        with:
          name: source
          path: dist/*.tar.gz
          if-no-files-found: error

  build:
    needs: source
    strategy:
      fail-fast: false
      matrix:
        # Each target is built on its own processor, so that its command can be run there. The old
        # cross-compilers of manylinux also fail on the C code of the TLS library.
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, libc: "2_28" }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, libc: "2_28" }
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04, libc: musllinux_1_2 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm, libc: musllinux_1_2 }
          - { target: x86_64-apple-darwin, runner: macos-26-intel }
          - { target: aarch64-apple-darwin, runner: macos-26 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      # The crate's licences are symbolic links, which git on Windows makes only when it is asked to.
      - run: git config --global core.symlinks true
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - uses: PyO3/maturin-action@v1.51.0
        with:
          maturin-version: ${{ env.MATURIN_VERSION }}
          rust-toolchain: ${{ env.RUST_VERSION }}
          target: ${{ matrix.target }}
          manylinux: ${{ matrix.libc }}
          args: --release --strip --manifest-path evalkit/Cargo.toml --out dist
      - run: python .github/archive.py dist/*.whl ${{ matrix.target }} archives

      # On these runners pip refuses a wheel for musl, but the command in it is static and runs.
      - if: endsWith(matrix.target, '-musl')
        run: echo "$PWD/archives/unpacked" >> "$GITHUB_PATH"
      - if: ${{ !endsWith(matrix.target, '-musl') }}
        run: python -m pip install --no-index --find-links dist evalkit-cli
      - name: Follow the tutorial
        run: python .ci/tutorial.py docs/tutorial.md

      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: |
            dist/*.whl
            archives/evalkit-*
          if-no-files-found: error

  # Only this job may write, and it runs nothing from the repository or its dependencies.
  draft:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: artifacts
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          mkdir files
          find artifacts -type f -exec mv --target-directory files {} +
          (cd files && sha256sum -- *) > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "evalkit ${GITHUB_REF_NAME#v}" \
            --notes "CHANGELOG.md says what has changed." files/* SHA256SUMS
