# A fleet for the made-up jobs in simulate-jobs.csv. See docs/how-to/simulate.md.

- {type: pool.configured, strategy: pack}
- {type: capacity.reported, target: gpu-1, capacity: {gpu: 8}}
- {type: capacity.reported, target: gpu-2, capacity: {gpu: 8}}
- {type: capacity.reported, target: gpu-3, capacity: {gpu: 8}}
- {type: capacity.reported, target: gpu-4, capacity: {gpu: 8}}
