"""Finding the workloads to evict or move so that a claim fits. `search` explains the algorithm."""
