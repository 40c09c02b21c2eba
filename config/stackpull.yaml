# For `stackpull run --config FILE`. Every flag of `run` is a key here, and a STACKPULL_* variable.
# A flag overrides a variable, and a variable overrides this file. The values shown are the
# defaults, or examples where there is none. `stackpull run --help` lists all keys.

# An https, ssh or file URL, or a path. The only key that is required.
repo: https://git.example.org/team/deploy.git
# A branch, a tag, a commit or semver:RANGE. By default, the remote's HEAD.
#ref: main
# The folders or files to read. By default, the whole repository.
#path: [clusters/production, apps]
interval: 10s

# What serves `spec.ingress`. With neither key it is a plain Ingress, which cannot split traffic.
#gateway: gateways/public
#router: skipper
# Gives each awake version the host <set>-<version>.<domain>.
#cluster-domain: [preview.example.org]

# How long pods outlive their last route. Keep it above the time your proxy takes to follow a
# route, plus your longest request.
drain: 15s

# What the checks of rollouts query, and a bearer token for it.
#prometheus-url: http://prometheus.monitoring:9090
#prometheus-token-file: /etc/stackpull/prometheus.token
# Its CA, and a header such as the tenant of Mimir or Thanos.
#prometheus-ca-file: /etc/stackpull/prometheus-ca.pem
#prometheus-header: [X-Scope-OrgID=shop]
# How many StackSets may start new pods beside their old ones at once. By default, all.
#max-concurrent-rollouts: 5

# The namespace of objects that name none.
default-namespace: default
# Work only in these namespaces. By default, in all.
#namespace: [shop, blog]
# Agents with different ids share a cluster without touching each other's objects. Never change
# it: the agent would no longer know its objects.
id: stackpull
# Where the Lease and the state are. By default, one of `namespace`, or the agent's own.
#state-namespace: stackpull

# The age keys that decrypt SOPS files.
#sops-age-key-file: /etc/stackpull/age.key

# Where the clone is kept. `stackpull install` refuses this key.
#cache-dir: /var/cache/stackpull
# /healthz, /readyz, /metrics and the status page.
listen: 127.0.0.1:7979
log-format: text
log-level: info

# Whom to tell how commits went. Each file holds one line.
#cluster-name: production
#commit-status: github
#commit-status-token-file: /etc/stackpull/status-token
#slack-url-file: [/etc/stackpull/slack-url]
#notify-url-file: [/etc/stackpull/notify-url]
