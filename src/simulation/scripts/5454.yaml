# Each new leader took a stall back while the workload waited for its config.
setup: {crashes: 100, has_standby: true, lost_answers: 5, timing: 5454}
steps:
- commit: {config_maps: {flags: {is_kept: false, value: 1}}, limit: 1, replicas: 3, rollout: {failure_limit: 1, freezes: false, has_deadline: true, has_query: false, has_request: true, steps: []}, sets: {cart: {after: null, image: 0}}, ttl: 60, warm_limit: 1, workers: {mailer: {after: null, config: flags, image: 0}}}
- rest
- commit: {config_maps: {flags: {is_kept: false, value: 1}, limits: {is_kept: true, value: 2}, texts: {is_kept: false, value: 2}}, has_widget: true, release: {config: 1, image: 1002, version: 2}, workers: {mailer: {after: null, config: flags, image: 0}, pruner: {after: null, config: texts, image: 2}}}
- work: {passes: 2, prompt: 90}
- commit: {config_maps: {flags: {is_kept: false, value: 3}, limits: {is_kept: true, value: 2}, texts: {is_kept: false, value: 2}}, has_broken_file: true, release: {config: 1, image: 1003, version: 3}}
- commit: {}
- work: {passes: 2, prompt: 90}
- failover
- work: {passes: 8, prompt: 100}
- refuse: Deployment
- work: {passes: 10, prompt: 50}
- commit: {has_broken_file: false, traffic: [[3, 10], [2, 90]]}
- work: {passes: 8, prompt: 50}
- scale_during_a_repair: [3, 1]
- rest
- wait: 61
- rest
- commit: {release: {config: 6, image: 1003, version: 3}}
- work: {passes: 4, prompt: 0}
- wait: 61
- work: {passes: 2, prompt: 0}
- git_is_down
- rest
