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

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # Each on its own hardware, so that each can be run as well as built.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
        command: [build]
        include:
          - {runner: ubuntu-24.04, command: sdist}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep -F "version = \"${GITHUB_REF_NAME#v}\"" <(grep -m1 '^version' Cargo.toml)
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: ${{ matrix.command }}
          args: --out dist ${{ matrix.command == 'build' && '--release --locked' || '' }}
          manylinux: ${{ matrix.command == 'build' && 'auto' || 'off' }}
      - name: Install it, and run it away from the source
        run: |
          python -m pip install dist/* pytest
          cd "$RUNNER_TEMP"
          python -c "import fissure_pytest"
          # The bundled app has faults, so the demo may exit with 1.
          fissure demo --json > demo.json || test $? -eq 1
          python -c "import json; assert json.load(open('demo.json'))['findings']"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.command }}-${{ matrix.runner }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
