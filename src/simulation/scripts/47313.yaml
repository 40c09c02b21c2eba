setup: {crashes: 100, ingress: Plain, lost_answers: 5, timing: 47313}
steps:
- commit: {autoscaler: [2, 12], limit: 1, migrates: true, replicas: 4, ttl: 0, warm_limit: 1}
- commit: {traffic: [[1, 100]]}
- work: {passes: 4, prompt: 100}
- wait: 301
- work: {passes: 6, prompt: 90}
- delete: {kind: Ingress, place: 4}
- commit: {release: {config: 1, image: 3, version: 2}, traffic: [[2, 50], [1, 50]]}
- work: {passes: 4, prompt: 50}
