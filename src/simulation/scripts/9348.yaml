# Under Recreate, a plan that waited for history gave a stopping stack its autoscaler back.
setup: {crashes: 100, ingress: Skipper, lost_answers: 5, timing: 9348}
steps:
- commit: {autoscaler: [1, 3], limit: 1, min_ready_percent: 50, ttl: 60, warm_limit: 1}
- rest
- commit: {}
- work: {passes: 10, prompt: 0}
- wait: 14
- override: [1, 0]
- work: {passes: 12, prompt: 90}
- commit: {recreates: true}
- work: {passes: 6, prompt: 90}
- suspend
- work: {passes: 8, prompt: 50}
- delete: {kind: ConfigMap, place: 5}
- work: {passes: 6, prompt: 100}
- edit_stack: [1, 0]
- work: {passes: 4, prompt: 0}
- commit: {release: {config: 1, image: 4, version: 2}}
- work: {passes: 6, prompt: 50}
- point: {route: 1, stack: [1, 0]}
- work: {passes: 12, prompt: 50}
- refuse: Deployment
- work: {passes: 8, prompt: 0}
- wait: 5
- rest
- wait: 16
- rest
