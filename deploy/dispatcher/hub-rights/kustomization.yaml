# The rights on the cluster where Jobs are created, with or without members.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
