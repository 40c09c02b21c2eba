# Copy this to .github/workflows/stackpull.yaml of the deployment repository. Then set the repository's variables
# STACKPULL_URL and STACKPULL_SHA256 to a release's archive for amd64 and to its checksum.
name: stackpull
on: pull_request
permissions:
  contents: read
jobs:
  plan:
    runs-on: ubuntu-latest
    env:
      # The agent's --path, and those of its flags that shape objects.
      FOLDER: .
      FLAGS: --gateway gateways/public
      STACKPULL_URL: ${{ vars.STACKPULL_URL }}
      STACKPULL_SHA256: ${{ vars.STACKPULL_SHA256 }}
    defaults:
      run:
        shell: bash
    steps:
    - uses: actions/checkout@v4
      with:
        # `traffic` names versions that only earlier commits have.
        fetch-depth: 0
        persist-credentials: false
    - name: Install
      run: |
        cd "$RUNNER_TEMP"
        curl --fail --silent --show-error --location --output stackpull.tar.gz "$STACKPULL_URL"
        echo "$STACKPULL_SHA256  stackpull.tar.gz" | sha256sum --check
        tar -xzf stackpull.tar.gz stackpull
    - name: Validate
      run: |
        read -ra flags <<<"$FLAGS"
        "$RUNNER_TEMP/stackpull" validate "$FOLDER" "${flags[@]}" -o github
    - name: Plan
      run: |
        read -ra flags <<<"$FLAGS"
        "$RUNNER_TEMP/stackpull" plan "$FOLDER" "${flags[@]}" --base "origin/$GITHUB_BASE_REF" -o markdown >>"$GITHUB_STEP_SUMMARY"
