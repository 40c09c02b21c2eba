# The status that moves an external router was lost, and the removal did not wait for it.
setup: {crashes: 10, lost_answers: 5, timing: 2207}
steps:
- commit: {autoscaler: [1, 8], limit: 2, prescale: true, replicas: 3, routers: {external: true, http_route: false, ingress: true, route_group: false}, sets: {cart: {after: null, image: 1}}, warm_limit: 1}
- rest
- commit: {config_maps: {flags: {is_kept: false, value: 2}}, has_widget: true, is_urgent: true, release: {config: 1, image: 2, version: 2}, traffic: [[2, 10], [1, 90]], workers: {pruner: {after: null, config: flags, image: 2}}}
- mend
- point: {route: 1, stack: [2, 1]}
- rest
- wait: 16
- rest
- commit: {config_maps: {texts: {is_kept: true, value: 3}}, has_widget: false, is_urgent: false, release: {config: 1, image: 1, version: 1}, traffic: [], workers: {sender: {after: null, config: texts, image: 3}}}
- rest
- commit: {traffic: [[2, 50], [1, 50]]}
- work: {passes: 5, prompt: 0}
- scale_during_a_repair: [1, 1]
- edit_stack: [2, 0]
- rest
- wait: 16
- rest
