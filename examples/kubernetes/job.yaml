apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    billet/priority: "10"
spec:
  managedBy: billet.dev/dispatcher # The one line that Billet needs.
  parallelism: 4
  completions: 4
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: train
          image: nvidia/cuda:12.6.3-base-ubuntu24.04
          command: [nvidia-smi]
          resources:
            limits: {nvidia.com/gpu: 8}
