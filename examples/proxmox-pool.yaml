# A pool that looks after an existing Proxmox VE cluster. See docs/how-to/proxmox-vms.md.

type: pool.configured

# Every guest that the agent lists becomes a workload.
adopt_listed: true

# Four virtual CPUs for each real one. Memory and disks are not overcommitted.
overcommit: {cpu: 400}

# Keep room to start any one host's guests on the others.
survive_loss_of: name

# Take away the `#` to have Billet mend broken tags and even out the load by itself.
# rebalance: {by: usage, threshold: 20, after: 5m, cooldown: 1h, max_moves: 2}
