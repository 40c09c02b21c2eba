# Each new leader named another successor in the status of a set that had left Git.
setup: {crashes: 100, ingress: Plain, lost_answers: 5, timing: 13818}
steps:
- commit: {autoscaler: [3, 3], config_maps: {limits: {is_kept: false, value: 1}}, copies_a_secret: true, limit: 2, min_ready_percent: 50, replicas: 3, routers: {external: false, http_route: false, ingress: false, route_group: false}, sets: {blog: {after: null, image: 1}, cart: {after: null, image: 1}}, ttl: 0, warm_limit: 0, workers: {sender: {after: null, config: limits, image: 1}}}
- rest
- commit: {config_maps: {}, routers: {external: true, http_route: false, ingress: false, route_group: false}}
- commit: {}
- refuse: Deployment
- work: {passes: 12, prompt: 0}
- delete: {kind: StackSet, place: 0}
- rest
- wait: 16
- rest
- commit: {release: {config: 1, image: 4, version: 2}, sets: {blog: {after: null, image: 4}}}
- commit: {config_maps: {flags: {is_kept: false, value: 5}, limits: {is_kept: false, value: 5}}, workers: {pruner: {after: null, config: flags, image: 5}, sender: {after: null, config: limits, image: 1}}}
- work: {passes: 4, prompt: 90}
- edit_stack_set
- rest
- commit: {routers: {external: true, http_route: true, ingress: true, route_group: true}, sets: {}}
- work: {passes: 6, prompt: 0}
- edit_stack_set
- work: {passes: 12, prompt: 0}
- edit_stack_set
- rest
