# The rights and the admission policy where there is only one cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - ../hub-rights
  - rbac.yaml
  - policy.yaml
