# Two hosts whose GPUs are shared by fraction. See docs/how-to/gpu-jobs.md.

type: pool.configured
strategy: balance
models: {gpu: model}  # The label `model` tells GPUs apart.

# In a real fleet, each host sends its own report every minute or so.
---
type: capacity.reported
target: host-1
labels: {model: a100}
capacity: {cpu: 64, gpu: 4}
devices:
  gpu: {0: 0, 1: 0, 2: 0, 3: 0}  # Each device's name, and the share of it in use.
---
type: capacity.reported
target: host-2
labels: {model: t4}
capacity: {cpu: 32, gpu: 2}
devices:
  gpu: {0: 0, 1: 0}

# A fraction comes from one device.
---
type: workload.requested
workload: notebook-1
resources: {cpu: 4, gpu: 0.6}
selector: {model: t4}
---
type: workload.requested
workload: notebook-2
resources: {cpu: 4, gpu: 0.6}
selector: {model: t4}

# More than 1 takes whole devices.
---
type: workload.requested
workload: finetune
resources: {cpu: 16, gpu: 2}
