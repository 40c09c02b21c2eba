# A new leader takes a release for served, because the set is stalled for the same reason as before.
setup: {crashes: 100, is_strict: true}
steps:
- commit: {}
- rest
- suspend
- commit: {replicas: 3}
- rest
- commit: {release: {config: 1, image: 2, version: 2}}
- rest
