# Placing new virtual machines on three Proxmox VE hosts. See docs/how-to/proxmox-vms.md.

type: pool.configured
overcommit: {cpu: 300}
prefer_fewer_guests: true
rank_by: [memory]
---
# ZFS's cache needs memory that no guest may have.
{type: target.configured, name: pve-1, headroom: {memory: 8Gi}}

# In a real cluster, `billet agent proxmox` sends these.
---
type: capacity.reported
target: pve-1
capacity: {cpu: 16, memory: 128Gi}
requested: {cpu: 8, memory: 48Gi}
ready: [files]
---
type: capacity.reported
target: pve-2
capacity: {cpu: 16, memory: 64Gi}
requested: {cpu: 2, memory: 8Gi}
ready: [dns]
---
type: capacity.reported
target: pve-3
capacity: {cpu: 8, memory: 32Gi}

# Guests that a report lists are adopted where they run.
---
{type: workload.requested, workload: files, resources: {cpu: 8, memory: 48Gi}}
---
{type: workload.requested, workload: dns, resources: {cpu: 2, memory: 8Gi}, movable: true}

# No two members of the control plane share a host.
---
type: workload.requested
workload: control-1
resources: {cpu: 4, memory: 8Gi}
group: control-plane
max_per_domain: 1
---
type: workload.requested
workload: control-2
resources: {cpu: 4, memory: 8Gi}
group: control-plane
max_per_domain: 1
---
type: workload.requested
workload: control-3
resources: {cpu: 4, memory: 8Gi}
group: control-plane
max_per_domain: 1

# Workers go round the hosts that they are allowed on.
---
type: workload.requested
workload: worker-1
resources: {cpu: 8, memory: 24Gi}
group: workers
selector: {name: [pve-1, pve-2]}
movable: true
---
type: workload.requested
workload: worker-2
resources: {cpu: 8, memory: 24Gi}
group: workers
selector: {name: [pve-1, pve-2]}
movable: true

---
{type: workload.requested, workload: warehouse, resources: {cpu: 8, memory: 64Gi}}
