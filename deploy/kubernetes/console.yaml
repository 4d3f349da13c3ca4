# The console has no login. Reach it by port-forward, or put an authenticating proxy before it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
  labels: &labels {app.kubernetes.io/component: console}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
        - name: billet
          args: [console, --host, 0.0.0.0, --port, "8080"]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          # The only inbox that the login `viewer` may read.
          env: [{name: BILLET_NATS_INBOX_PREFIX, value: _INBOX.viewer}]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
      volumes:
        - name: secrets
          secret: {secretName: billet-console, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: console}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/component: console}}
---
apiVersion: v1
kind: Service
metadata: {name: console}
spec:
  selector: {app.kubernetes.io/component: console}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: no-ingress}
spec:
  # Probes and port-forward still pass. Allow the console's proxy in a policy of its own.
  podSelector: {matchLabels: {app.kubernetes.io/name: billet}}
  policyTypes: [Ingress]
