# Two Kubernetes clusters with two models of GPU. See docs/how-to/gpu-jobs.md.

type: pool.configured
models: {nvidia.com/gpu: model}  # The nodes' label `model` tells GPUs apart.
ready_timeout: 20m

# In a real fleet, `billet agent kubernetes` sends these.
---
type: capacity.reported
target: east
capacity: {cpu: 384, nvidia.com/gpu: 32}
requested: {cpu: 192, nvidia.com/gpu: 24}
node_groups:
  - name: a100
    labels: {model: a100}
    taints: [nvidia.com/gpu]
    capacity: {cpu: 96, nvidia.com/gpu: 8}  # Of each node.
    nodes:  # What is requested on each.
      east-1: {cpu: 48, nvidia.com/gpu: 6}
      east-2: {cpu: 48, nvidia.com/gpu: 6}
      east-3: {cpu: 48, nvidia.com/gpu: 6}
      east-4: {cpu: 48, nvidia.com/gpu: 6}
---
type: capacity.reported
target: west
capacity: {cpu: 288, nvidia.com/gpu: 24}
requested: {cpu: 8, nvidia.com/gpu: 1}
node_groups:
  - name: a100
    labels: {model: a100}
    taints: [nvidia.com/gpu]
    capacity: {cpu: 96, nvidia.com/gpu: 8}
    can_add: 2  # An autoscaler may add this many.
    nodes:
      west-1:
      west-2:
  - name: t4
    labels: {model: t4}
    taints: [nvidia.com/gpu]
    capacity: {cpu: 48, nvidia.com/gpu: 4}
    nodes:
      west-3: {cpu: 8, nvidia.com/gpu: 1}
      west-4:
