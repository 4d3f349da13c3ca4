# The HTTP API. It speaks plain HTTP here, so end TLS at your ingress, or give --tls-cert.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  labels: &labels {app.kubernetes.io/component: api}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
        - name: billet
          args: [api, --host, 0.0.0.0, --port, "8000"]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          env:
            - {name: BILLET_API_TOKENS_FILE, value: /run/secrets/billet/tokens.yaml}
            # The only inbox that the login `api` may read.
            - {name: BILLET_NATS_INBOX_PREFIX, value: _INBOX.api}
          ports: [{name: http, containerPort: 8000}]
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
      volumes:
        - name: secrets
          secret: {secretName: billet-api, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: api}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/component: api}}
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec:
  selector: {app.kubernetes.io/component: api}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: api}
spec:
  # Every request needs a token, so its port is the one exception to `no-ingress`.
  podSelector: {matchLabels: {app.kubernetes.io/component: api}}
  policyTypes: [Ingress]
  ingress: [{ports: [{port: http}]}]
