# A new leader took a release for served, because the set was stalled for the same reason as before.
setup: {crashes: 100}
steps:
- commit: {}
- rest
- suspend
- commit: {replicas: 3}
- rest
- commit: {release: {config: 1, image: 2, version: 2}}
- rest
