setup: {crashes: 10, lost_answers: 5, timing: 349106}
steps:
- commit: {limit: 1, min_ready_percent: 50, replicas: 4, rollout: {failure_limit: 0, freezes: false, has_deadline: false, has_query: true, has_request: false, steps: [5, 25]}, routers: {external: true, http_route: false, ingress: true, route_group: false}, ttl: 0}
- rest
- commit: {release: {config: 1, image: 1002, version: 2}}
- work: {passes: 5, prompt: 100}
- override: [1, 0]
- work: {passes: 1, prompt: 90}
- point_at_the_last_moment: {route: 0, stack: [2, 0]}
- work: {passes: 1, prompt: 100}
- refuse: RouteGroup
- work: {passes: 4, prompt: 0}
- commit: {retry: 3}
- work: {passes: 1, prompt: 90}
