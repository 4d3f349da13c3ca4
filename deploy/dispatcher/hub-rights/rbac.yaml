# On the hub it follows Jobs and writes how they stand. It creates and deletes none.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: billet-dispatcher-hub
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # Its UID tells this cluster from any other.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: billet-dispatcher-hub
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: billet-dispatcher-hub
subjects:
  - kind: ServiceAccount
    name: billet-dispatcher
    namespace: billet-dispatcher
---
# The Lease says which dispatcher is active.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: billet-dispatcher
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [billet-dispatcher]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: billet-dispatcher
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: billet-dispatcher
subjects:
  - kind: ServiceAccount
    name: billet-dispatcher
    namespace: billet-dispatcher
