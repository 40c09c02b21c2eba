# Each new leader took back the stall of a removal.
setup: {crashes: 100, has_foreign_service: true, timing: 4383}
steps:
- commit: {allows_pruning: true, config_maps: {flags: {is_kept: false, value: 1}}, replicas: 4, routers: {external: false, http_route: false, ingress: true, route_group: true}, warm_limit: 0, workers: {sender: {after: null, config: flags, image: 1}}}
- rest
- commit: {allows_pruning: false, release: {config: 1, image: 2, version: 2}, workers: {}}
- work: {passes: 10, prompt: 90}
- load: 2
- work: {passes: 10, prompt: 0}
- delete: {kind: Ingress, place: 2}
- work: {passes: 8, prompt: 0}
- delete: {kind: Stack, place: 1}
- work: {passes: 8, prompt: 0}
- commit: {release: {config: 1, image: 3, version: 3}, sets: {blog: {after: null, image: 3}}}
- commit: {config_maps: {limits: {is_kept: true, value: 4}}}
- work: {passes: 4, prompt: 0}
- commit: {config_maps: {flags: {is_kept: false, value: 5}}, sets: {blog: {after: null, image: 5}}}
- commit: {has_widget: true, workers: {pruner: {after: null, config: flags, image: 6}}}
- work: {passes: 12, prompt: 50}
- git_is_down
- rest
- commit: {config_maps: {flags: {is_kept: false, value: 5}, limits: {is_kept: false, value: 7}}, has_widget: false, workers: {sender: {after: null, config: limits, image: 7}}}
- work: {passes: 12, prompt: 0}
- foreign_pod: flags
- rest
