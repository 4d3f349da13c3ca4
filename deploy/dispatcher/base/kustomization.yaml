# What every cluster gets, whatever its part.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - policy.yaml
