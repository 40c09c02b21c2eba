# A Deployment is being repaired just as the commit that removes it is recorded. The guard had not seen
# it, and held all pruning until the next commit.
setup: {}
steps:
- commit: {config_maps: {flags: {is_kept: false, value: 1}}, workers: {mailer: {config: flags, image: 1}}}
- rest
- delete: {kind: Deployment, place: 0}
- work: {passes: 1, prompt: 100}
- commit: {workers: {}}
- rest
