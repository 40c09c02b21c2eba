# A commit removed a plain Deployment, which stayed while a set had yet to serve, and the commit served.
setup: {}
steps:
- commit: {config_maps: {flags: {is_kept: false, value: 1}}, sets: {api: {after: null, image: 0}}, workers: {mailer: {config: flags, image: 1}}}
- rest
- commit: {workers: {}}
- rest
