setup: {has_preview_hosts: true, timing: 20935}
steps:
- commit: {limit: 2, min_ready_percent: 50, prescale: false, replicas: 3, rollout: {failure_limit: 1, freezes: false, has_deadline: true, has_query: true, has_request: false, steps: [10, 100]}, warm_limit: 1}
- rest
- commit: {routers: {external: false, http_route: false, ingress: false, route_group: false}}
- rest
- wait: 61
- rest
- wait: 61
- rest
- wait: 61
- rest
- commit: {flaw: UnknownVersion}
- work: {passes: 2, prompt: 100}
- delete: {kind: Stack, place: 0}
- work: {passes: 2, prompt: 90}
- point_at_the_last_moment: {route: 0, stack: [1, 1]}
- work: {passes: 2, prompt: 100}
- scale: {replicas: 5, stack: [1, 1]}
- rest
