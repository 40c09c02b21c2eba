setup: {lost_answers: 5, timing: 25084}
steps:
- commit: {limit: 1, prescale: true, replicas: 1, rollout: {failure_limit: 0, freezes: false, has_deadline: true, has_query: true, has_request: false, steps: [10, 100]}, routers: {external: true, http_route: false, ingress: true, route_group: false}, ttl: 60}
- rest
- commit: {}
- work: {passes: 5, prompt: 50}
- load: 11
- rest
- wait: 61
- rest
- commit: {release: {config: 1, image: 1003, version: 2}}
- rest
- wait: 61
- rest
