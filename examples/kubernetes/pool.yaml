# Three teams that share 48 GPUs. A namespace joins a queue by its label billet/queue.
type: pool.configured
strategy: pack
models: {nvidia.com/gpu: nvidia.com/gpu.product}
# A Job whose pods are not all ready by then is tried on another cluster.
ready_timeout: 20m
---
{type: queue.configured, name: vision, quota: {nvidia.com/gpu: 32}}
---
{type: queue.configured, name: speech, quota: {nvidia.com/gpu: 8}}
---
{type: queue.configured, name: robots, quota: {nvidia.com/gpu: 8}}
