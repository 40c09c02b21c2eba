setup: {crashes: 100, ingress: Skipper, timing: 96147}
steps:
- commit: {has_preview_header: true, limit: 1, replicas: 1, routers: {external: false, http_route: false, ingress: false, route_group: true}, ttl: 0}
- rest
- commit: {autoscaler: [3, 4]}
- work: {passes: 10, prompt: 0}
- load: 10
- mend
- rest
- commit: {flaw: SetDoesNotParse}
- rest
- commit: {autoscaler: null, flaw: null}
- rest
- commit: {autoscaler: [3, 4], flaw: SetDoesNotParse}
- work: {passes: 2, prompt: 0}
- mend
- refuse: ConfigMap
- work: {passes: 2, prompt: 100}
- commit: {flaw: null, release: {config: 1, image: 6, version: 2}, traffic: [[2, 0], [1, 100]]}
- rest
