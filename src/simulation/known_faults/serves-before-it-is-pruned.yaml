# A commit removes a plain Deployment, which stays while a set has yet to serve, and the commit serves.
setup: {is_strict: true}
steps:
- commit: {config_maps: {flags: {is_kept: false, value: 1}}, sets: {api: {after: null, image: 0}}, workers: {mailer: {config: flags, image: 1}}}
- rest
- commit: {workers: {}}
- rest
