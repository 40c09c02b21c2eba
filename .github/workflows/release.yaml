# A tag such as v0.2.0 makes a draft release, with the program and its image for amd64 and arm64.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        # The program runs wherever glibc is as new as here.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
    - run: make dist
    - name: The tag is the program's version
      run: test "$(target/release/stackpull --version)" = "stackpull ${GITHUB_REF_NAME#v}"
    - name: The program and its tools run in the image
      run: |
        docker load --input target/dist/*-image.tar
        docker run --rm --network none --volume "$PWD/examples:/examples:ro" \
          "localhost/stackpull:${GITHUB_REF_NAME#v}" validate /examples/charts-and-sops
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.runner }}
        path: target/dist/*
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
    - uses: actions/download-artifact@v4
      with:
        merge-multiple: true
    - name: Check the files, and attach them to a draft
      env:
        GH_TOKEN: ${{ github.token }}
        GH_REPO: ${{ github.repository }}
      run: |
        cat SHA256SUMS-* >SHA256SUMS
        sha256sum --check SHA256SUMS
        gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" \
          --notes "CHANGELOG.md has what is new, and the steps of the upgrade." stackpull-* SHA256SUMS
