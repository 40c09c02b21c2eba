setup: {crashes: 10, timing: 4226}
steps:
- commit: {limit: 1, min_ready_percent: 85, prescale: true, replicas: 1, ttl: 0}
- rest
- commit: {recreates: true}
- work: {passes: 1, prompt: 90}
- scale: {replicas: 0, stack: [1, 1]}
- work: {passes: 6, prompt: 50}
- commit: {release: {config: 1, image: 3, version: 2}}
- rest
