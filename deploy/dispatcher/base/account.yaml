apiVersion: v1
kind: Namespace
metadata:
  name: billet-dispatcher
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: billet-dispatcher
  namespace: billet-dispatcher
