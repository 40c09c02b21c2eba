setup: {crashes: 100, lost_answers: 5, timing: 1092}
steps:
- commit: {migrates: true, min_ready_percent: 50, prescale: true, replicas: 3, ttl: 0}
- rest
- commit: {}
- work: {passes: 8, prompt: 90}
- wait: 5
- commit: {release: {config: 3, image: 1, version: 1}}
- work: {passes: 8, prompt: 90}
- delete: {kind: Deployment, place: 1}
- work: {passes: 10, prompt: 0}
- edit_stack: [1, 0]
- work: {passes: 8, prompt: 50}
- commit: {release: {config: 4, image: 1, version: 1}}
- work: {passes: 10, prompt: 0}
- refuse: Service
- rest
