setup: {has_preview_hosts: true, timing: 9046}
steps:
- commit: {has_preview_header: true, limit: 1, min_ready_percent: 50, prescale: false, replicas: 4, routers: {external: true, http_route: false, ingress: false, route_group: true}, ttl: 0}
- rest
- commit: {release: {config: 2, image: 1, version: 1}}
- work: {passes: 2, prompt: 0}
- commit: {release: {config: 2, image: 3, version: 2}, traffic: [[2, 0], [1, 100]]}
- work: {passes: 5, prompt: 0}
- commit: {routers: {external: false, http_route: false, ingress: true, route_group: false}}
- work: {passes: 6, prompt: 90}
- point_at_the_last_moment: {route: 1, stack: [2, 0]}
- work: {passes: 6, prompt: 90}
- delete: {kind: HTTPRoute, place: 3}
- work: {passes: 3, prompt: 50}
- commit: {replicas: 2}
- work: {passes: 4, prompt: 50}
- no_data
- work: {passes: 5, prompt: 100}
- refuse: HTTPRoute
- rest
