# A hold began while a hand edit had pointed the route away from the canary.
setup: {crashes: 100, timing: 21870}
steps:
- commit: {autoscaler: [3, 5], config_maps: {flags: {is_kept: false, value: 1}, limits: {is_kept: false, value: 1}, texts: {is_kept: false, value: 1}}, copies_a_secret: true, limit: 1, prescale: true, replicas: 4, rollout: {failure_limit: 0, freezes: true, has_deadline: false, has_query: false, has_request: false, steps: [5, 25]}, routers: {external: true, http_route: true, ingress: false, route_group: false}, sets: {blog: {after: null, image: 1}}}
- rest
- commit: {release: {config: 1, image: 2, version: 2}, sets: {blog: {after: null, image: 2}}}
- rest
- commit: {sets: {api: {after: null, image: 3}, blog: {after: null, image: 2}}}
- rest
- commit: {allows_pruning: true, release: {config: 1, image: 1004, version: 3}}
- rest
- commit: {allows_pruning: false, sets: {api: {after: null, image: 3}, blog: {after: api, image: 5}}}
- work: {passes: 4, prompt: 100}
- wait: 14
- work: {passes: 10, prompt: 50}
- commit: {has_broken_file: true, retry: 6, sets: {api: {after: null, image: 3}, blog: {after: api, image: 5}, cart: {after: api, image: 6}}}
- commit: {config_maps: {limits: {is_kept: false, value: 1}, texts: {is_kept: false, value: 1}}, sets: {api: {after: null, image: 3}, blog: {after: api, image: 5}, cart: {after: null, image: 0}}}
- rest
- wait: 61
- rest
- wait: 61
- rest
- wait: 61
- rest
- commit: {has_broken_file: false, release: {config: 1, image: 1008, version: 4}}
- work: {passes: 6, prompt: 100}
- pods_fail: {for_good: false, stack: [2, 1], survivors: 0}
- work: {passes: 12, prompt: 90}
- point: {route: 2, stack: [2, 1]}
- rest
