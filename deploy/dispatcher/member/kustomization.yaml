# The rights and the admission policy on a member: kubectl apply -k deploy/dispatcher/member
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../across-clusters
  - rbac.yaml
