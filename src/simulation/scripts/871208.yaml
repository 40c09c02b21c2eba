setup: {crashes: 10, timing: 871208}
steps:
- commit: {limit: 1}
- rest
- commit: {release: {config: 1, image: 2, version: 2}}
- delete: {kind: Deployment, place: 0}
- work: {passes: 6, prompt: 50}
- pods_fail: {for_good: false, stack: [1, 0], survivors: 0}
- work: {passes: 3, prompt: 90}
- commit: {replicas: 6}
- work: {passes: 1, prompt: 100}
- pods_fail: {for_good: false, stack: [2, 0], survivors: 0}
- work: {passes: 5, prompt: 0}
- commit: {release: {config: 1, image: 0, version: 3}, traffic: [[3, 50], [2, 50]]}
- work: {passes: 1, prompt: 100}
- load: 7
- work: {passes: 4, prompt: 50}
- refuse: Service
- rest
