# On a member it looks after copies. The admission policy keeps it to the namespaces with a queue.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: billet-dispatcher-member
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  # To see that a stopped Job's pods are gone. The admission policy lets it delete no other pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: billet-dispatcher-member
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: billet-dispatcher-member
subjects:
  - kind: ServiceAccount
    name: billet-dispatcher
    namespace: billet-dispatcher
