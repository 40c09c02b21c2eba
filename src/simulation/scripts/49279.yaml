# A replica that led again trusted its list of pods from its earlier term.
setup: {has_preview_hosts: true, has_standby: true, ingress: Plain, timing: 49279}
steps:
- commit: {autoscaler: [1, 3], limit: 1, recreates: true, replicas: 4, routers: {external: false, http_route: true, ingress: true, route_group: false}, warm_limit: 1}
- commit: {routers: {external: true, http_route: false, ingress: false, route_group: true}}
- work: {passes: 6, prompt: 100}
- failover
- work: {passes: 2, prompt: 100}
- git_is_down
- rest
- commit: {release: {config: 1, image: 3, version: 2}}
- work: {passes: 6, prompt: 100}
- delete: {kind: StackSet, place: 0}
- work: {passes: 1, prompt: 50}
- commit: {recreates: false}
- work: {passes: 3, prompt: 90}
- point: {route: 1, stack: [1, 1]}
- work: {passes: 5, prompt: 90}
- failover
- work: {passes: 1, prompt: 0}
- failover
- rest
- commit: {release: {config: 1, image: 5, version: 3}}
- work: {passes: 3, prompt: 0}
- pods_fail: {for_good: false, stack: [2, 0], survivors: 1}
- work: {passes: 1, prompt: 50}
- failover
- work: {passes: 2, prompt: 90}
- pause: [2, 1]
- work: {passes: 1, prompt: 50}
