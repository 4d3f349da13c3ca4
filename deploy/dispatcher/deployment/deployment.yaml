apiVersion: apps/v1
kind: Deployment
metadata:
  name: billet-dispatcher
  namespace: billet-dispatcher
spec:
  # One is active, and the other stands by.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: billet-dispatcher
  template:
    metadata:
      labels:
        app.kubernetes.io/name: billet-dispatcher
    spec:
      serviceAccountName: billet-dispatcher
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: dispatcher
          image: billet
          command: [billet]
          args: [dispatcher]
          envFrom:
            - configMapRef:
                name: billet-dispatcher
            # The BILLET_NATS_* settings that are secret.
            - secretRef:
                name: billet-dispatcher
                optional: true
          env:
            - name: BILLET_HEALTH_ADDRESS
              value: 0.0.0.0:8080
            - name: KUBECONFIG
              value: /etc/billet/members/kubeconfig
          volumeMounts:
            - {name: members, mountPath: /etc/billet/members, readOnly: true}
            # A client certificate passes through a temporary file.
            - {name: tmp, mountPath: /tmp}
          ports:
            - name: health
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /livez, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: members
          secret: {secretName: billet-members, optional: true}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
