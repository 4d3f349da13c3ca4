# The rights and the admission policy on the hub: kubectl apply -k deploy/dispatcher/hub
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../across-clusters
  - ../hub-rights
