# Copy this job into .gitlab-ci.yml of the deployment repository. Then set the project's variables
# STACKPULL_URL and STACKPULL_SHA256 to a release's archive for amd64 and to its checksum.
stackpull:
  image: buildpack-deps:bookworm-scm
  rules:
  - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    # `traffic` names versions that only earlier commits have.
    GIT_DEPTH: "0"
    # The agent's --path, and those of its flags that shape objects.
    FOLDER: .
    FLAGS: --gateway gateways/public
  script:
  - tools=$(mktemp -d)
  - curl --fail --silent --show-error --location --output "$tools/stackpull.tar.gz" "$STACKPULL_URL"
  - echo "$STACKPULL_SHA256  $tools/stackpull.tar.gz" | sha256sum --check
  - tar -xzf "$tools/stackpull.tar.gz" -C "$tools" stackpull
  - $tools/stackpull validate "$FOLDER" $FLAGS
  - $tools/stackpull plan "$FOLDER" $FLAGS --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" >stackpull-plan.txt
  - cat stackpull-plan.txt
  artifacts:
    expose_as: stackpull plan
    paths: [stackpull-plan.txt]
