# Quotas to try on the fleet in simulate-fleet.yaml. See docs/how-to/simulate.md.

- {type: queue.configured, name: research, quota: {gpu: 16}}
- {type: queue.configured, name: product, quota: {gpu: 16}}
