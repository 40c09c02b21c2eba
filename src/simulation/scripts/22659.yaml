# A kind of route that only a held set needed was never looked for again.
setup: {crashes: 100, has_standby: true, ingress: Plain, missing: RouteGroup, timing: 22659}
steps:
- commit: {autoscaler: [3, 5], limit: 1, replicas: 3, routers: {external: false, http_route: false, ingress: false, route_group: false}, ttl: 0, warm_limit: 0}
- rest
- commit: {routers: {external: false, http_route: false, ingress: true, route_group: true}}
- work: {passes: 6, prompt: 100}
- commit: {}
- load: 7
- work: {passes: 12, prompt: 0}
- commit: {}
- work: {passes: 8, prompt: 100}
- gateway: IsSilent
- work: {passes: 8, prompt: 90}
- commit: {flaw: SetDoesNotParse}
- rest
- wait: 16
- rest
