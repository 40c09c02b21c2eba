# A commit that consented to a removal still answered for the set once that was back in Git.
setup: {has_standby: true, ingress: Plain, missing: HTTPRoute, timing: 49399}
steps:
- commit: {autoscaler: [3, 12], migrates: true, replicas: 3, routers: {external: true, http_route: false, ingress: true, route_group: false}, ttl: 0, warm_limit: 1}
- commit: {recreates: true}
- commit: {allows_pruning: true, has_broken_file: true, sets: {blog: {after: null, image: 3}}}
- work: {passes: 4, prompt: 90}
- delete: {kind: Deployment, place: 0}
- rest
- commit: {allows_pruning: false, traffic: [[1, 100]]}
- commit: {has_broken_file: false, sets: {}}
- rest
- commit: {allows_pruning: true, config_maps: {flags: {is_kept: true, value: 6}}, release: {config: 6, image: 1, version: 1}, workers: {sender: {after: null, config: flags, image: 6}}}
- rest
- commit: {allows_pruning: false, sets: {blog: {after: null, image: 0}, cart: {after: null, image: 0}}}
- work: {passes: 1, prompt: 100}
- refuse: Stack
- work: {passes: 5, prompt: 0}
- commit: {release: {config: 6, image: 8, version: 2}, traffic: []}
- commit: {}
- work: {passes: 2, prompt: 100}
- delete: {kind: StackSet, place: 0}
- work: {passes: 4, prompt: 90}
- pods_fail: {for_good: false, stack: [1, 1], survivors: 0}
- work: {passes: 1, prompt: 90}
- point: {route: 2, stack: [1, 0]}
- work: {passes: 5, prompt: 100}
- commit: {release: {config: 6, image: 10, version: 3}}
- work: {passes: 1, prompt: 0}
