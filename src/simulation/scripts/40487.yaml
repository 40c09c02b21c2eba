# Under Recreate, while the status could not be written, a stack was stopped as soon as it had pods.
setup: {crashes: 10, ingress: Skipper, timing: 40487}
steps:
- commit: {limit: 2, recreates: true, replicas: 1, rollout: {failure_limit: 0, freezes: false, has_deadline: false, has_query: false, has_request: false, steps: []}, routers: {external: true, http_route: false, ingress: false, route_group: false}, ttl: 60, warm_limit: 1}
- rest
- commit: {release: {config: 1, image: 1002, version: 2}}
- work: {passes: 4, prompt: 90}
- delete: {kind: Ingress, place: 3}
- work: {passes: 6, prompt: 50}
- refuse: RouteGroup
- work: {passes: 2, prompt: 100}
- refuse: StackSet
- rest
- commit: {retry: 3}
- point_at_the_last_moment: {route: 2, stack: [1, 1]}
- work: {passes: 5, prompt: 100}
- commit: {retry: 4}
- work: {passes: 4, prompt: 0}
- git_is_down
- commit: {retry: 5}
- work: {passes: 2, prompt: 0}
- wait: 5
- rest
- wait: 61
- rest
- wait: 61
- rest
- wait: 61
- rest
