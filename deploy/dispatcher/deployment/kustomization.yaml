# The dispatcher itself, on the hub. Set the values below, and apply `hub` or `one-cluster` first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml

images:
  - name: billet
    newName: registry.example.com/billet # Built from the Dockerfile.
    newTag: 0.1.0

configMapGenerator:
  - name: billet-dispatcher
    namespace: billet-dispatcher
    literals:
      - BILLET_POOL=default
      - BILLET_NATS_URL=nats://nats.example.com:4222

# Each is TARGET=CONTEXT, for a context in the Secret billet-members. On one cluster, remove this.
patches:
  - target: {kind: Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args
        value: [dispatcher, --member=east=east, --member=west=west]
