# Adds StackSets and Stacks to the built-in roles. Kubernetes passes what `view` may do on to `edit`,
# and that on to `admin`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stacksets:view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [zalando.org]
  resources: [stacksets, stacks, stacksets/status, stacks/status]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stacksets:edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [zalando.org]
  resources: [stacksets, stacks]
  verbs: [create, update, patch, delete, deletecollection]
