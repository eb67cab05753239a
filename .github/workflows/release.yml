name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  wheel:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Build the wheel
        run: |
          RUSTUP_TOOLCHAIN=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          export RUSTUP_TOOLCHAIN
          rustup toolchain install --profile minimal --no-self-update "$RUSTUP_TOOLCHAIN"
          scripts/wheel dist
      - name: Try it
        run: |
          python3 -m venv "$RUNNER_TEMP/trial"
          "$RUNNER_TEMP/trial/bin/pip" install dist/*manylinux_2_28*.whl
          scripts/nvcc samples/vector_add.cu -o "$RUNNER_TEMP/vector_add"
          "$RUNNER_TEMP/trial/bin/rouge" check -- "$RUNNER_TEMP/vector_add"
      - name: Publish it
        run: gh release create "$GITHUB_REF_NAME" dist/*.whl --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
