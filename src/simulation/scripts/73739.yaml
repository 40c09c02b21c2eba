setup: {crashes: 10, ingress: Plain, timing: 73739}
steps:
- commit: {autoscaler: [2, 6], limit: 2, min_ready_percent: 50, prescale: false, routers: {external: false, http_route: true, ingress: true, route_group: false}}
- commit: {release: {config: 1, image: 2, version: 2}}
- work: {passes: 3, prompt: 100}
- point: {route: 1, stack: [2, 0]}
- work: {passes: 1, prompt: 0}
- edit_stack_set
- rest
- commit: {release: {config: 1, image: 3, version: 3}}
- work: {passes: 6, prompt: 90}
- edit_stack_set
- work: {passes: 3, prompt: 90}
- suspend
- work: {passes: 1, prompt: 100}
- delete: {kind: Ingress, place: 0}
- rest
- commit: {release: {config: 4, image: 3, version: 3}}
- rest
