setup: {crashes: 100, has_preview_hosts: true, lost_answers: 5, timing: 614715}
steps:
- commit: {autoscaler: [2, 4], has_preview_header: true, limit: 1, min_ready_percent: 50, prescale: true, replicas: 3, routers: {external: false, http_route: false, ingress: false, route_group: true}, ttl: 60}
- rest
- commit: {release: {config: 1, image: 2, version: 2}}
- work: {passes: 8, prompt: 50}
- wait: 16
- work: {passes: 2, prompt: 50}
- refuse: HTTPRoute
- rest
- commit: {release: {config: 1, image: 3, version: 3}, traffic: [[3, 100]]}
- rest
- commit: {release: {config: 1, image: 4, version: 4}, traffic: [[4, 10], [1, 90]]}
- work: {passes: 2, prompt: 90}
- edit_stack_set
- rest
- commit: {release: {config: 1, image: 5, version: 5}, traffic: []}
- work: {passes: 10, prompt: 0}
- commit: {routers: {external: false, http_route: false, ingress: true, route_group: false}}
- rest
