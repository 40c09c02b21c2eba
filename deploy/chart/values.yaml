# The flags of `stackpull run`, as in a --config file. `repo` is required. The pods, the Lease and
# the state go into the release's namespace. A flag that names a file takes /etc/stackpull/KEY,
# for a key of the Secret stackpull-files (with an id, stackpull-ID-files).
flags: {}
#  repo: https://git.example.org/deploy.git
#  gateway: gateways/public
#  namespace: [shop, search]
#  git-password-file: /etc/stackpull/token

# No registry has the default, localhost/stackpull:VERSION, which `make image` builds.
image: ""
imagePullSecrets: []

# More kinds that the agent may apply, such as certificates.cert-manager.io.
grant: []
# All rights, which the charts of cluster add-ons need. This equals cluster-admin. With
# flags.namespace, it is all rights in those namespaces.
addOns: false

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}
nodeSelector:
  kubernetes.io/os: linux
# Added to the two that move a pod off a dead node.
tolerations: []
priorityClassName: ""
podAnnotations: {}
env: []
