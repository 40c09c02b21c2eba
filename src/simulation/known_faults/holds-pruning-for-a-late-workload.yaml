# A Deployment is being repaired just as the commit that removes it is recorded. The guard has not seen
# it, and holds all pruning until the next commit.
setup: {is_strict: true}
steps:
- commit: {config_maps: {flags: {is_kept: false, value: 1}}, workers: {mailer: {config: flags, image: 1}}}
- rest
- delete: {kind: Deployment, place: 0}
- work: {passes: 1, prompt: 100}
- commit: {workers: {}}
- rest
