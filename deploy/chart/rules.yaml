# What the agent may do. `stackpull install` and the chart both read this file.
# Server-side apply needs `patch`, and `create` for a new object, so nothing needs `update`.

# Wherever it works: in each --namespace, or else in all.
namespaced:
- apiGroups: [zalando.org]
  resources: [stacksets, stacks, routegroups]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [zalando.org]
  resources: [stacksets/status, stacks/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [services, configmaps, secrets, serviceaccounts, persistentvolumeclaims]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses, networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes, grpcroutes]
  verbs: [get, list, watch, create, patch, delete]
# To give a canary its share of a Service.
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways]
  verbs: [get, list, watch]
# To say why a workload is not ready, and to tell what pods still use.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
# To find a plain Deployment's newest pods, and to take over from one.
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]

# With --add-ons, wherever it works. A chart may hold any kind, and a role with any right, which
# takes `escalate` and `bind`. Whoever has those can take all else, so a shorter list would only mislead.
addOns:
- apiGroups: ["*"]
  resources: ["*"]
  verbs: ["*"]

# Only without --namespace.
cluster:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch, create, patch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses]
  verbs: [get, list, watch]
# To tell whether a claim waits for its first consumer.
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [get]

# In the state namespace. NAME stands for the agent's name. RBAC cannot limit `create` by name.
own:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [NAME]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [NAME-state]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [NAME-key]
  verbs: [get]
