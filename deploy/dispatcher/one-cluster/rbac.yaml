# What it needs on one cluster, beyond the rights of a hub.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: billet-dispatcher-one-cluster
rules:
  # To see that a stopped Job's pods are gone. The admission policy lets it delete no other pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: billet-dispatcher-one-cluster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: billet-dispatcher-one-cluster
subjects:
  - kind: ServiceAccount
    name: billet-dispatcher
    namespace: billet-dispatcher
