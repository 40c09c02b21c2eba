# A restart lost the urgency of a release whose StackSet had been deleted.
setup: {ingress: Skipper, timing: 13405}
steps:
- commit: {autoscaler: [2, 3], min_ready_percent: 50, prescale: true, replicas: 4, rollout: {failure_limit: 1, freezes: false, has_deadline: false, has_query: false, has_request: false, steps: []}, routers: {external: true, http_route: false, ingress: true, route_group: false}, warm_limit: 1}
- rest
- commit: {autoscaler: [3, 7]}
- work: {passes: 6, prompt: 50}
- override: [1, 1]
- work: {passes: 2, prompt: 0}
- commit: {is_urgent: true, release: {config: 1, image: 0, version: 2}}
- work: {passes: 3, prompt: 100}
- delete: {kind: StackSet, place: 0}
- work: {passes: 1, prompt: 50}
- load: 10
- work: {passes: 4, prompt: 0}
