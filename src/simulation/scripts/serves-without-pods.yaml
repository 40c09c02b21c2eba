# The pods of a plain Deployment never started, and its commit served.
setup: {}
steps:
- commit: {}
- rest
- commit: {config_maps: {flags: {is_kept: false, value: 1}}, workers: {mailer: {config: flags, image: 0}}}
- rest
