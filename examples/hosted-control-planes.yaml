# Hosted control planes on three management clusters. See docs/how-to/hosted-control-planes.md.

type: pool.configured
# A request states no size: a control plane takes three NICs, and the fleet's average of the rest.
default_resources: {cpu: 6, memory: 24Gi, aro.openshift.io/swift-nic: 3}
learn: [cpu, memory]
# A control plane that asks for 0 NICs goes to the least loaded cluster instead.
rank_by: [aro.openshift.io/swift-nic]
---
type: target.configured
name: mgmt-1
shard: shard-1
labels: {region: east}
---
type: target.configured
name: mgmt-2
shard: shard-2
labels: {region: east}
---
type: target.configured
name: mgmt-3
shard: shard-3
labels: {region: west}

# In a real fleet, `billet agent kubernetes --preset aro-hcp` sends these.
---
type: capacity.reported
target: mgmt-1
capacity: {cpu: 48, memory: 192Gi, aro.openshift.io/swift-nic: 12}
ceiling: {cpu: 64, memory: 256Gi, aro.openshift.io/swift-nic: 16}
requested: {cpu: 15, memory: 60Gi, aro.openshift.io/swift-nic: 9}
ready: [acme, bolt, cedar]
---
type: capacity.reported
target: mgmt-2
capacity: {cpu: 32, memory: 128Gi, aro.openshift.io/swift-nic: 8}
ceiling: {cpu: 48, memory: 192Gi, aro.openshift.io/swift-nic: 12}
requested: {cpu: 5, memory: 20Gi, aro.openshift.io/swift-nic: 3}
ready: [dune]
---
type: capacity.reported
target: mgmt-3
capacity: {cpu: 16, memory: 64Gi, aro.openshift.io/swift-nic: 4}
requested: {cpu: 5, memory: 20Gi, aro.openshift.io/swift-nic: 3}
ready: [ember]

---
{type: workload.requested, workload: fjord, selector: {region: east}}
---
{type: workload.requested, workload: grove, selector: {region: east}}
---
{type: workload.requested, workload: heath, selector: {region: east}}
---
{type: workload.requested, workload: islet, selector: {region: west}}
