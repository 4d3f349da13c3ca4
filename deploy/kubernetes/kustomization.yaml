# Billet's services, HTTP API and console, for a Postgres and a NATS that you run.
# docs/operations/deploy.md says which secrets to make, and how to change these settings.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: billet
labels:
  - pairs: {app.kubernetes.io/name: billet}
    includeSelectors: true
resources:
  - namespace.yaml
  - services.yaml
  - api.yaml
  - console.yaml
patches:
  - path: every-pod.yaml
    target: {kind: Deployment}
  - path: every-service.yaml
    target: {kind: Deployment, labelSelector: "app.kubernetes.io/component notin (api,console)"}
configMapGenerator:
  - name: billet
    literals:
      - BILLET_NATS_URL=nats://nats.nats.svc:4222
      - BILLET_NATS_USER_FILE=/run/secrets/billet/nats-user
      - BILLET_NATS_PASSWORD_FILE=/run/secrets/billet/nats-password
      - BILLET_STREAM_REPLICAS=3
images:
  - {name: billet, newTag: 0.1.0}
