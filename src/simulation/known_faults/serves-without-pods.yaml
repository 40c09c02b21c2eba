# The pods of a plain Deployment never start, and its commit serves.
setup: {is_strict: true}
steps:
- commit: {}
- rest
- commit: {config_maps: {flags: {is_kept: false, value: 1}}, workers: {mailer: {config: flags, image: 0}}}
- rest
