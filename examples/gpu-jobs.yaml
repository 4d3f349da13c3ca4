# Two teams share four GPU hosts. See docs/how-to/gpu-jobs.md.

{type: pool.configured, strategy: balance}
---
{type: queue.configured, name: research, quota: {gpu: 16}}
---
{type: queue.configured, name: product, quota: {gpu: 16}, limit: {gpu: 24}}

# In a real fleet, an agent sends these.
---
{type: capacity.reported, target: gpu-a1, capacity: {cpu: 96, gpu: 8}, labels: {rack: a}}
---
{type: capacity.reported, target: gpu-a2, capacity: {cpu: 96, gpu: 8}, labels: {rack: a}}
---
{type: capacity.reported, target: gpu-b1, capacity: {cpu: 96, gpu: 8}, labels: {rack: b}}
---
{type: capacity.reported, target: gpu-b2, capacity: {cpu: 96, gpu: 8}, labels: {rack: b}}

# Serving is not preemptible, so it must stay within its queue's quota.
---
{type: workload.requested, workload: serving, queue: product, resources: {cpu: 32, gpu: 8}}

# Preemptible jobs may borrow what research is not using, up to the queue's limit.
---
type: workload.requested
workload: batch-1
queue: product
resources: {cpu: 48, gpu: 8}
preemptible: true
movable: false
---
type: workload.requested
workload: batch-2
queue: product
resources: {cpu: 48, gpu: 8}
preemptible: true
movable: false
---
type: workload.requested
workload: batch-3
queue: product
resources: {cpu: 48, gpu: 8}
preemptible: true
movable: false
