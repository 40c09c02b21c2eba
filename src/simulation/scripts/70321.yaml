# A restart noted a value that was being read again, and so the pods restarted twice.
setup: {ingress: Plain, timing: 70321}
steps:
- commit: {autoscaler: [2, 4], config_maps: {texts: {is_kept: true, value: 1}}, limit: 1, min_ready_percent: 50, prescale: true, replicas: 1, rollout: {failure_limit: 0, freezes: false, has_deadline: false, has_query: true, has_request: false, steps: [5, 25]}, routers: {external: false, http_route: true, ingress: false, route_group: false}, sets: {api: {after: null, image: 1}, blog: {after: api, image: 1}}, ttl: 0, warm_limit: 0, workers: {sender: {after: null, config: texts, image: 1}}}
- commit: {autoscaler: [3, 8], config_maps: {flags: {is_kept: true, value: 2}, texts: {is_kept: true, value: 1}}, has_widget: true, workers: {pruner: {after: null, config: flags, image: 2}, sender: {after: null, config: texts, image: 2}}}
- commit: {config_maps: {flags: {is_kept: true, value: 2}, limits: {is_kept: false, value: 3}, texts: {is_kept: true, value: 1}}, sets: {api: {after: null, image: 1}, blog: {after: api, image: 1}, cart: {after: api, image: 3}}}
- work: {passes: 1, prompt: 100}
- refuse: HorizontalPodAutoscaler
- work: {passes: 2, prompt: 100}
- garble_record
- work: {passes: 1, prompt: 0}
- delete: {kind: StackSet, place: 0}
- rest
- wait: 61
- rest
- commit: {config_maps: {flags: {is_kept: true, value: 2}, limits: {is_kept: false, value: 4}, texts: {is_kept: true, value: 1}}, release: {config: 4, image: 1, version: 1}}
- commit: {config_maps: {flags: {is_kept: false, value: 5}, limits: {is_kept: false, value: 4}, texts: {is_kept: true, value: 1}}, sets: {api: {after: null, image: 1}, blog: {after: api, image: 1}, cart: {after: api, image: 0}}}
- work: {passes: 4, prompt: 0}
- delete: {kind: StackSet, place: 2}
- work: {passes: 1, prompt: 0}
- delete: {kind: Stack, place: 5}
- commit: {config_maps: {flags: {is_kept: false, value: 5}, limits: {is_kept: false, value: 6}, texts: {is_kept: true, value: 1}}, release: {config: 4, image: 1006, version: 2}, sets: {api: {after: null, image: 1}, blog: {after: api, image: 0}, cart: {after: api, image: 0}}}
- commit: {sets: {api: {after: null, image: 1}, blog: {after: api, image: 0}, cart: {after: null, image: 7}}, workers: {mailer: {after: null, config: texts, image: 7}, pruner: {after: null, config: flags, image: 2}, sender: {after: null, config: texts, image: 2}}}
- rest
- commit: {retry: 8}
- commit: {config_maps: {flags: {is_kept: false, value: 9}, limits: {is_kept: false, value: 9}, texts: {is_kept: true, value: 1}}, sets: {api: {after: null, image: 1}, blog: {after: api, image: 0}}}
- work: {passes: 1, prompt: 50}
- wait: 61
- wait: 14
