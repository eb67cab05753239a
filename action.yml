name: Set up Rouge
description: Puts `rouge` on the path, so that CUDA programs run on the runner's CPU

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find . -name .git -prune -o -name target -prune -o -type f -print0 |
          LC_ALL=C sort -z | xargs -0 sha256sum | cat - /etc/os-release | sha256sum)
        echo "key=$RUNNER_ARCH-${hash:0:24}" >>"$GITHUB_OUTPUT"

    - id: build
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/rouge
        key: rouge-build-${{ steps.source.outputs.key }}

    - if: steps.build.outputs.cache-hit != 'true'
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        RUSTUP_TOOLCHAIN=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        export RUSTUP_TOOLCHAIN CARGO_TARGET_DIR=$RUNNER_TEMP/rouge-target
        rustup toolchain install --profile minimal --no-self-update "$RUSTUP_TOOLCHAIN"
        make install PREFIX="$RUNNER_TEMP/rouge"

    # At once, so that a job whose tests fail does not build it again.
    - if: steps.build.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/rouge
        key: rouge-build-${{ steps.source.outputs.key }}

    # A saved entry never changes, so each run saves its own and starts from the last.
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/rouge-kernels
        key: rouge-kernels-${{ steps.source.outputs.key }}-${{ github.job }}-${{ github.run_id }}
        restore-keys: rouge-kernels-${{ steps.source.outputs.key }}-${{ github.job }}-

    - shell: bash
      run: |
        echo "$RUNNER_TEMP/rouge/bin" >>"$GITHUB_PATH"
        echo "ROUGE_CACHE_DIR=$RUNNER_TEMP/rouge-kernels" >>"$GITHUB_ENV"
        ROUGE_CACHE_DIR=$RUNNER_TEMP/rouge-kernels "$RUNNER_TEMP/rouge/bin/rouge" info
