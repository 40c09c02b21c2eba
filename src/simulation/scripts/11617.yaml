setup: {has_preview_hosts: true, lost_answers: 5, missing: RouteGroup, timing: 11617}
steps:
- commit: {migrates: true, min_ready_percent: 50, replicas: 1, routers: {external: true, http_route: true, ingress: false, route_group: false}}
- rest
- commit: {release: {config: 1, image: 2, version: 2}}
- work: {passes: 4, prompt: 0}
- point: {route: 0, stack: [2, 0]}
- work: {passes: 4, prompt: 90}
- commit: {release: {config: 1, image: 3, version: 3}, traffic: [[3, 10], [2, 90]]}
- work: {passes: 5, prompt: 90}
- load: 5
- work: {passes: 6, prompt: 100}
- delete: {kind: Service, place: 3}
- work: {passes: 4, prompt: 100}
- pause: [2, 0]
- rest
- commit: {release: {config: 1, image: 4, version: 4}, traffic: [[4, 10], [2, 90]]}
- work: {passes: 5, prompt: 50}
- rest
